/* The network rule, on numeric addresses and made-up DNS answers. Nothing here sends a packet. */
#include <arpa/nameser.h>
#include <setjmp.h>
#include <stdarg.h>

#include "base/encoding.h"
#include "engines/mongodb/srv.h"
#include "engines/resolve.h"
#include "policy/network.h"

#include <cmocka.h>

#define LIST(...) ((const char *[]){ __VA_ARGS__, NULL })

static struct arena *arena;

static bool ask_rule(const void *rule, const struct sockaddr *address, struct error *error)
{
    return network_rule_allows(rule, address, error);
}

static void expect(const struct network_rule *rule, bool is_allowed, const char **hosts)
{
    for (; *hosts != NULL; hosts++) {
        struct resolved_host resolved;
        struct error error;
        bool passed = resolve_host(&(struct endpoint_host){ *hosts, 1 },
                                   &(struct address_check){ ask_rule, rule }, &resolved, &error);
        if (passed != is_allowed || (!passed && error.code != ERROR_HOST_DENIED))
            fail_msg("%s: %s", *hosts, passed ? "allowed" : error.message);
    }
}

static bool parse(const char **entries, struct network_rule *rule)
{
    struct name_list list = { entries, 0 };
    struct error error;
    while (entries[list.count] != NULL)
        list.count++;
    return network_rule_parse(arena, list, rule, &error);
}

static const char *private_hosts[] = { "127.0.0.1",
                                       "127.1",
                                       "2130706433",
                                       "0x7f.1",
                                       "0177.0.0.1",
                                       "0",
                                       "0.0.0.0",
                                       "10.0.0.1",
                                       "172.16.0.0",
                                       "172.31.255.255",
                                       "192.168.0.1",
                                       "100.64.0.0",
                                       "100.127.255.255",
                                       "198.19.0.1",
                                       "224.0.0.1",
                                       "255.255.255.255",
                                       "::",
                                       "::1",
                                       "fc00::1",
                                       "fdff::1",
                                       "fec0::1",
                                       "ff02::1",
                                       "::ffff:127.0.0.1",
                                       "::ffff:a00:1",
                                       "::10.0.0.1",
                                       "::ffff:0:10.0.0.1",
                                       "64:ff9b::10.0.0.1",
                                       "64:ff9b:1::1",
                                       "2002:c0a8:1::",
                                       "2001::1",
                                       NULL };

static void only_public_addresses_pass_by_default(void **state)
{
    (void)state;
    struct network_rule rule = { 0 };
    expect(&rule, false, private_hosts);
    expect(&rule, true,
           LIST("192.0.2.1", "172.15.255.255", "172.32.0.0", "100.63.255.255", "100.128.0.0",
                "2001:db8::1", "::ffff:192.0.2.1", "64:ff9b::192.0.2.1", "2002:c000:201::"));
}

static void listed_ranges_pass_in_every_spelling(void **state)
{
    (void)state;
    struct network_rule rule;
    assert_true(
        parse(LIST("10.20.0.0/15", "127.0.0.1", "fd12::/16", "::ffff:192.168.1.0/120"), &rule));
    expect(&rule, true,
           LIST("10.20.0.0", "10.21.255.255", "::ffff:10.20.0.1", "64:ff9b::10.20.0.1", "127.1",
                "fd12::1", "192.168.1.9"));
    expect(&rule, false, LIST("10.19.255.255", "10.22.0.0", "127.0.0.2", "::1", "fd13::1"));
    assert_true(parse(LIST("::/0"), &rule));
    expect(&rule, false, LIST("127.0.0.1", "::ffff:127.0.0.1"));
}

static void link_local_and_metadata_addresses_never_pass(void **state)
{
    (void)state;
    struct network_rule rule;
    assert_true(parse(LIST("0.0.0.0/0", "::/0", "169.254.0.0/16"), &rule));
    rule.allows_private = true;
    expect(&rule, true, private_hosts);
    expect(&rule, false,
           LIST("169.254.169.254", "169.254.0.0", "2852039166", "0xa9.0xfe.1.1", "fe80::1",
                "febf::1", "::ffff:169.254.169.254", "::169.254.169.254", "64:ff9b::a9fe:a9fe",
                "2002:a9fe:a9fe::", "2001::5601:5601", "fd00:ec2::254", "100.100.100.200",
                "168.63.129.16"));
}

static void a_local_socket_is_no_address(void **state)
{
    (void)state;
    struct error error;
    assert_false(network_rule_allows(&(struct network_rule){ .allows_private = true },
                                     &(struct sockaddr){ .sa_family = AF_UNIX }, &error));
}

static void a_malformed_range_is_refused(void **state)
{
    (void)state;
    struct network_rule rule;
    for (const char **entry =
             LIST("localhost", "10.0.0.0/33", "10.0.0.0/", "10/8", "::/129", "10.0.0.0/-1", "");
         *entry != NULL; entry++)
        assert_false(parse(LIST(*entry), &rule));
}

/* An answer of one record, whose owner is the root. */
static struct text answer_of(ns_type type, struct text data)
{
    struct buffer out = { .arena = arena };
    buffer_add(&out, TEXT("\0\0\x81\x80\0\0\0\1\0\0\0\0\0\0"));
    buffer_add_char(&out, (char)type);
    buffer_add(&out, TEXT("\0\1\0\0\0\0\0"));
    buffer_add_char(&out, (char)data.length);
    buffer_add(&out, data);
    return buffer_text(&out);
}

#define SRV(target) answer_of(ns_t_srv, TEXT("\0\0\0\0\x69\x8a" target "\0"))

static void srv_targets_stay_in_their_domain(void **state)
{
    (void)state;
    const char *name = "c0.example.com";
    struct endpoint endpoint = { 0 };
    struct error error;
    assert_true(mongo_srv_read_answer(arena, name, SRV("\2n1\7Example\3com"), &endpoint, &error));
    assert_int_equal(endpoint.host_count, 1);
    assert_string_equal(endpoint.hosts[0].name, "n1.Example.com");
    assert_int_equal(endpoint.hosts[0].port, 27018);

    struct text outside[] = { SRV("\2n1\7example\3org"), SRV("\2n1\10xexample\3com"),
                              SRV("\7example\3com") };
    for (size_t i = 0; i < ARRAY_LENGTH(outside); i++) {
        assert_false(mongo_srv_read_answer(arena, name, outside[i], &endpoint, &error));
        assert_int_equal(error.code, ERROR_HOST_DENIED);
    }
    assert_false(mongo_srv_read_answer(arena, "example.com", SRV("\1x\3com"), &endpoint, &error));
    assert_false(mongo_srv_read_answer(arena, name, TEXT("\0\0\0"), &endpoint, &error));
}

static void a_txt_record_sets_only_what_the_url_leaves_open(void **state)
{
    (void)state;
    struct endpoint endpoint = { 0 };
    struct error error;
    assert_true(endpoint_read_url(arena, TEXT("mongodb+srv://c0.example.com/?authSource=mine"),
                                  &endpoint, &error));
    struct text record = TEXT("\25authSource=admin&repl\23icaSet=rs&tls=false");
    assert_true(mongo_srv_read_answer(arena, "", answer_of(ns_t_txt, record), &endpoint, &error));
    assert_string_equal(json_text(arena, &endpoint.options).data,
                        "{\"authSource\":\"mine\",\"replicaSet\":\"rs\"}");
    assert_int_equal(endpoint.tls, TLS_VERIFY_FULL);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_public_addresses_pass_by_default),
        cmocka_unit_test(listed_ranges_pass_in_every_spelling),
        cmocka_unit_test(link_local_and_metadata_addresses_never_pass),
        cmocka_unit_test(a_local_socket_is_no_address),
        cmocka_unit_test(a_malformed_range_is_refused),
        cmocka_unit_test(srv_targets_stay_in_their_domain),
        cmocka_unit_test(a_txt_record_sets_only_what_the_url_leaves_open),
    };
    arena = arena_create(ARENA_UNBOUNDED);
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    arena_destroy(arena);
    return failures;
}
