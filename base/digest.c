#include "base/digest.h"

#include <openssl/core_names.h>
#include <openssl/crypto.h>
#include <openssl/evp.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/random.h>

/* Making an OpenSSL context costs more than hashing a record, so one is kept. */
struct digester {
    EVP_MD_CTX *plain;
    EVP_MAC_CTX *keyed;
};

static bool start_keyed(struct digester *digester, struct text key)
{
    OSSL_PARAM parameters[] = {
        OSSL_PARAM_construct_utf8_string(OSSL_MAC_PARAM_DIGEST, (char *)"SHA256", 0),
        OSSL_PARAM_construct_end(),
    };
    EVP_MAC *hmac = EVP_MAC_fetch(NULL, "HMAC", NULL);
    digester->keyed = hmac ? EVP_MAC_CTX_new(hmac) : NULL;
    EVP_MAC_free(hmac);
    return digester->keyed &&
           EVP_MAC_init(digester->keyed, (const unsigned char *)key.data, key.length, parameters);
}

static bool start_plain(struct digester *digester)
{
    EVP_MD *sha256 = EVP_MD_fetch(NULL, "SHA256", NULL);
    digester->plain = EVP_MD_CTX_new();
    bool started = sha256 && digester->plain && EVP_DigestInit_ex2(digester->plain, sha256, NULL);
    EVP_MD_free(sha256);
    return started;
}

struct digester *digester_create(struct text key)
{
    struct digester *digester = calloc(1, sizeof *digester);
    if (digester && (key.length > 0 ? start_keyed(digester, key) : start_plain(digester)))
        return digester;
    digester_destroy(digester);
    return NULL;
}

bool digester_run(struct digester *digester, struct text input, struct digest *digest)
{
    unsigned char bytes[DIGEST_HEX_LENGTH / 2];
    size_t length;
    bool done = digester->keyed
                    ? EVP_MAC_init(digester->keyed, NULL, 0, NULL) &&
                          EVP_MAC_update(digester->keyed, (const void *)input.data, input.length) &&
                          EVP_MAC_final(digester->keyed, bytes, &length, sizeof bytes)
                    : EVP_DigestInit_ex2(digester->plain, NULL, NULL) &&
                          EVP_DigestUpdate(digester->plain, input.data, input.length) &&
                          EVP_DigestFinal_ex(digester->plain, bytes, NULL);
    if (done) {
        text_write_hex(digest->hex, (struct text){ (const char *)bytes, sizeof bytes });
        digest->hex[DIGEST_HEX_LENGTH] = '\0';
    }
    return done;
}

void digester_destroy(struct digester *digester)
{
    if (digester == NULL)
        return;
    EVP_MD_CTX_free(digester->plain);
    EVP_MAC_CTX_free(digester->keyed);
    free(digester);
}

bool digest_sha256(struct text input, struct digest *digest)
{
    struct digester *digester = digester_create(TEXT(""));
    bool done = digester && digester_run(digester, input, digest);
    digester_destroy(digester);
    return done;
}

bool secrets_are_equal(struct text a, struct text b)
{
    return a.length == b.length && CRYPTO_memcmp(a.data, b.data, a.length) == 0;
}

struct uuid uuid_random(void)
{
    unsigned char bytes[16];
    /* An id that might repeat would replay someone else's write. */
    if (getrandom(bytes, sizeof bytes, 0) != sizeof bytes)
        abort();
    bytes[6] = (bytes[6] & 0x0F) | 0x40;
    bytes[8] = (bytes[8] & 0x3F) | 0x80;
    char hex[32];
    text_write_hex(hex, (struct text){ (const char *)bytes, sizeof bytes });
    struct uuid uuid;
    (void)snprintf(uuid.text, sizeof uuid.text, "%.8s-%.4s-%.4s-%.4s-%.12s", hex, hex + 8, hex + 12,
                   hex + 16, hex + 20);
    return uuid;
}
