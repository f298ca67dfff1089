#include "policy/network.h"

#include <arpa/inet.h>

#include "base/number.h"

/* A single address is a range whose prefix is all of it. */
struct network_range {
    int family;
    uint8_t bytes[16];
    unsigned prefix_bits;
};

#define V4(bits, ...)                                                                              \
    {                                                                                              \
        AF_INET, { __VA_ARGS__ }, (bits)                                                           \
    }
#define V6(bits, ...)                                                                              \
    {                                                                                              \
        AF_INET6, { __VA_ARGS__ }, (bits)                                                          \
    }

/* Ranges outside the public internet. The first match counts. */
static const struct special_range {
    struct network_range range;
    const char *kind;
    bool is_never_allowed;
} special_ranges[] = {
    { V4(16, 169, 254), "link-local", true },
    { V6(10, 0xfe, 0x80), "link-local", true },
    { V4(32, 100, 100, 100, 200), "cloud metadata", true },
    { V4(32, 168, 63, 129, 16), "cloud metadata", true },
    { V4(32, 192, 0, 0, 192), "cloud metadata", true },
    { V6(64, 0xfd, 0x00, 0x0e, 0xc2), "cloud metadata", true },
    { V6(64, 0xfd, 0x20, 0x00, 0xce), "cloud metadata", true },
    { V6(64, 0xfd, 0x00, 0x00, 0xc1), "cloud metadata", true },
    { V4(8, 127), "loopback" },
    { V6(128, [15] = 1), "loopback" },
    { V4(8, 0), "local" },
    { V6(96, 0), "local" },
    { V4(8, 10), "private" },
    { V4(12, 172, 16), "private" },
    { V4(16, 192, 168), "private" },
    { V4(10, 100, 64), "private" },
    { V6(7, 0xfc), "private" },
    { V6(10, 0xfe, 0xc0), "private" },
    { V6(48, 0x00, 0x64, 0xff, 0x9b, 0x00, 0x01), "private" },
    { V4(4, 224), "multicast" },
    { V6(8, 0xff), "multicast" },
    { V4(24, 192, 0, 0), "reserved" },
    { V4(15, 198, 18), "reserved" },
    { V4(4, 240), "reserved" },
    { V6(64, 0x01, 0x00), "reserved" },
    { V6(32, 0x20, 0x01), "reserved" },
};

static const struct network_range mapped = V6(96, [10] = 0xff, 0xff);

/* IPv6 ranges that a translator or a tunnel turns into the IPv4 address inside them. */
static const struct carrier {
    struct network_range range;
    size_t offset;
    uint8_t inverted;
} carriers[] = {
    { V6(96, 0), 12 },                                  /* IPv4-compatible */
    { V6(96, [8] = 0xff, 0xff), 12 },                   /* SIIT */
    { V6(96, 0x00, 0x64, 0xff, 0x9b), 12 },             /* NAT64 */
    { V6(48, 0x00, 0x64, 0xff, 0x9b, 0x00, 0x01), 12 }, /* local NAT64 */
    { V6(16, 0x20, 0x02), 2 },                          /* 6to4 */
    { V6(32, 0x20, 0x01), 12, 0xff },                   /* Teredo */
};

static bool range_holds(const struct network_range *range, const struct network_range *address)
{
    size_t whole = range->prefix_bits / 8;
    unsigned rest = range->prefix_bits % 8;
    return range->family == address->family && memcmp(range->bytes, address->bytes, whole) == 0 &&
           (rest == 0 || (range->bytes[whole] ^ address->bytes[whole]) >> (8 - rest) == 0);
}

/* ::ffff:10.0.0.1 is 10.0.0.1. */
static void unmap(struct network_range *range)
{
    if (range->prefix_bits < mapped.prefix_bits || !range_holds(&mapped, range))
        return;
    memmove(range->bytes, range->bytes + 12, 4);
    range->family = AF_INET;
    range->prefix_bits -= mapped.prefix_bits;
}

static bool parse_range(const char *entry, struct network_range *range)
{
    char address[INET6_ADDRSTRLEN] = "";
    size_t length = strcspn(entry, "/");
    if (length >= sizeof(address))
        return false;
    memcpy(address, entry, length);
    range->family = strchr(address, ':') != NULL ? AF_INET6 : AF_INET;
    int64_t most = range->family == AF_INET6 ? 128 : 32;
    int64_t bits = most;
    if (inet_pton(range->family, address, range->bytes) != 1 ||
        (entry[length] == '/' && !number_to_int64(text_of(entry + length + 1), &bits)) ||
        bits < 0 || bits > most)
        return false;
    range->prefix_bits = (unsigned)bits;
    unmap(range);
    return true;
}

bool network_rule_parse(struct arena *arena, struct name_list allowed, struct network_rule *rule,
                        struct error *error)
{
    *rule = (struct network_rule){ 0 };
    for (size_t i = 0; i < allowed.count; i++) {
        struct network_range *range = ARENA_PUSH(arena, rule->ranges, rule->range_count);
        if (range == NULL)
            return error_out_of_memory(error);
        if (parse_range(allowed.items[i], range))
            continue;
        error_set(error, ERROR_BAD_CONFIG,
                  "network.allow: \"%s\" is neither an IP address nor a CIDR range.",
                  allowed.items[i]);
        return error_hint(error, "Write ranges such as 10.20.0.0/16, or 127.0.0.0/8 and ::1 for "
                                 "localhost.");
    }
    return true;
}

static bool is_listed(const struct network_rule *rule, const struct network_range *address)
{
    for (size_t i = 0; i < rule->range_count; i++) {
        if (range_holds(&rule->ranges[i], address))
            return true;
    }
    return rule->allows_private;
}

static const struct special_range *find_special(const struct network_range *address)
{
    for (size_t i = 0; i < ARRAY_LENGTH(special_ranges); i++) {
        if (range_holds(&special_ranges[i].range, address))
            return &special_ranges[i];
    }
    return NULL;
}

static bool check_address(const struct network_range *address, bool listed, struct error *error)
{
    const struct special_range *special = find_special(address);
    if (special == NULL || (listed && !special->is_never_allowed))
        return true;
    char text[INET6_ADDRSTRLEN] = "";
    inet_ntop(address->family, address->bytes, text, sizeof(text));
    if (special->is_never_allowed)
        return error_set(error, ERROR_HOST_DENIED,
                         "The database's host has the %s address %s, which is never allowed.",
                         special->kind, text);
    error_set(error, ERROR_HOST_DENIED,
              "The database's host has the %s address %s, which is not in network.allow.",
              special->kind, text);
    return error_hint(error, "An operator can add it to network.allow in sluice.yaml.");
}

static bool find_carried(const struct network_range *address, struct network_range *carried)
{
    for (size_t i = 0; i < ARRAY_LENGTH(carriers); i++) {
        if (!range_holds(&carriers[i].range, address))
            continue;
        *carried = (struct network_range){ .family = AF_INET, .prefix_bits = 32 };
        for (size_t at = 0; at < 4; at++)
            carried->bytes[at] = address->bytes[carriers[i].offset + at] ^ carriers[i].inverted;
        return true;
    }
    return false;
}

bool network_rule_allows(const struct network_rule *rule, const struct sockaddr *address,
                         struct error *error)
{
    struct network_range own = { .family = address->sa_family };
    if (address->sa_family == AF_INET) {
        memcpy(own.bytes, &((const struct sockaddr_in *)address)->sin_addr, 4);
        own.prefix_bits = 32;
    } else if (address->sa_family == AF_INET6) {
        memcpy(own.bytes, &((const struct sockaddr_in6 *)address)->sin6_addr, 16);
        own.prefix_bits = 128;
        unmap(&own);
    } else {
        return error_set(error, ERROR_HOST_DENIED, "The database's address is not an IP address.");
    }

    bool listed = is_listed(rule, &own);
    struct network_range carried;
    return check_address(&own, listed, error) &&
           (!find_carried(&own, &carried) ||
            check_address(&carried, listed || is_listed(rule, &carried), error));
}
