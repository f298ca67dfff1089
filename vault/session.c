#include "vault/session.h"

#include <stdlib.h>

#include "base/digest.h"
#include "base/log.h"
#include "vault/lifetime.h"
#include "vault/reference.h"
#include "vault/ticker.h"

#define TICK_MS 250
/* Vault locks an AppRole after five wrong logins, and forgets them after 15 quiet minutes. */
#define APPROLE_HOLD_NS (NS_PER_SECOND * 16 * 60)
/* A token is doubted this often at most, so that a denied path causes no storm of logins. */
#define DOUBT_PAUSE_NS NS_PER_SECOND

struct token {
    struct arena *arena; /* NULL when there is no token */
    const char *secret;
    struct lifetime lifetime;
    int64_t checked_ns;
    uint64_t epoch;
};

struct session {
    const struct vault_auth_settings *auth;
    struct transport *transport;
    struct ticker *ticker;

    pthread_mutex_t lock; /* guards the rest; only the thread that set is_busy changes it */
    pthread_cond_t became_idle;
    bool is_busy;
    struct token token;
    struct error failure; /* of the last attempt; its code is ERROR_NONE after a success */
    struct backoff backoff;
    int64_t retry_ns;
    struct digest tried; /* the proof of the last login */
};

/* One go at getting or renewing the token, made without the lock. */
struct attempt {
    struct arena *arena;
    struct token token; /* starts as the session's */
    struct vault_response response;
    struct digest proof;
    bool was_login;
};

static const char *missing_setting(const struct vault_auth_settings *auth)
{
    if (auth->method == VAULT_AUTH_APPROLE && (!auth->role_id || !auth->secret_id_file))
        return "vault.auth: the approle method needs role_id and secret_id_file.";
    if (auth->method == VAULT_AUTH_KUBERNETES && !auth->role)
        return "vault.auth: the kubernetes method needs role.";
    return NULL;
}

struct session *session_create(const struct vault_auth_settings *auth, struct transport *transport,
                               struct error *error)
{
    if (missing_setting(auth) != NULL) {
        error_set(error, ERROR_BAD_CONFIG, "%s", missing_setting(auth));
        return NULL;
    }
    struct session *session = calloc(1, sizeof *session);
    if (session == NULL) {
        error_out_of_memory(error);
        return NULL;
    }
    session->auth = auth;
    session->transport = transport;
    session->backoff = (struct backoff){ .first_ms = 100, .longest_ms = 2000 };
    pthread_mutex_init(&session->lock, NULL);
    clock_cond_init(&session->became_idle);
    return session;
}

void session_destroy(struct session *session)
{
    if (session == NULL)
        return;
    ticker_stop(session->ticker);
    arena_destroy(session->token.arena);
    pthread_cond_destroy(&session->became_idle);
    pthread_mutex_destroy(&session->lock);
    free(session);
}

/* What we show Vault: the token itself, a secret ID or a service account's JWT. Files are read
 * each time, since sidecars and the kubelet rewrite them. */
static const char *read_proof(const struct vault_auth_settings *auth, struct arena *arena,
                              struct error *error)
{
    const char *file = auth->method == VAULT_AUTH_TOKEN     ? auth->token_file
                       : auth->method == VAULT_AUTH_APPROLE ? auth->secret_id_file
                                                            : auth->jwt_file;
    struct text proof = text_trim(text_of(auth->token));
    if (file != NULL && !secret_file_read(arena, file, &proof, error)) {
        error_hint(error, "sluice logs in to Vault with that file. Check vault.auth.");
        return NULL;
    }
    if (text_trim(proof).length == 0) {
        error_set(error, ERROR_CREDENTIALS_UNAVAILABLE, "sluice has no Vault token.");
        error_hint(error,
                   "Set VAULT_TOKEN or vault.auth.token_file, or another vault.auth.method.");
        return NULL;
    }
    const char *copy = arena_copy(arena, text_trim(proof));
    if (copy == NULL)
        error_out_of_memory(error);
    return copy;
}

static bool adopt(struct attempt *attempt, const char *secret, const struct value *facts,
                  const char *ttl_key, struct error *error)
{
    if (secret == NULL)
        return error_set(error, ERROR_CREDENTIALS_UNAVAILABLE, "Vault's login gave no token.");
    struct arena *arena = arena_create(ARENA_UNBOUNDED);
    const char *copy = arena ? arena_strdup(arena, secret) : NULL;
    if (copy == NULL) {
        arena_destroy(arena);
        return error_out_of_memory(error);
    }
    int64_t ttl_s = 0;
    value_as_int64(value_get(facts, ttl_key), &ttl_s);
    attempt->token.arena = arena;
    attempt->token.secret = copy;
    attempt->token.epoch++;
    attempt->token.lifetime = lifetime_begin(attempt->response.sent_ns, ttl_s,
                                             value_is_true(value_get(facts, "renewable")));
    return true;
}

static bool says_invalid_token(const struct vault_response *response)
{
    return response->status == 403 && strstr(response->complaint, "invalid token") != NULL;
}

/* A token that may not look itself up still serves, for as long as it does. */
static bool take_given_token(struct session *session, struct attempt *attempt, const char *given,
                             struct error *error)
{
    struct vault_request request = { .method = "GET", .path = "auth/token/lookup-self" };
    struct vault_response *response = &attempt->response;
    if (!transport_send(session->transport, attempt->arena, given, &request, response, error) &&
        (response->status != 403 || says_invalid_token(response)))
        return false;
    return adopt(attempt, given, value_get(&response->body, "data"), "ttl", error);
}

static bool log_in(struct session *session, struct attempt *attempt, const char *proof,
                   struct error *error)
{
    const struct vault_auth_settings *auth = session->auth;
    attempt->was_login = true;
    if (auth->method == VAULT_AUTH_TOKEN)
        return take_given_token(session, attempt, proof, error);

    bool is_approle = auth->method == VAULT_AUTH_APPROLE;
    const char *method = is_approle ? "approle" : "kubernetes";
    struct arena *arena = attempt->arena;
    struct value body = value_object();
    value_put_string(arena, &body, is_approle ? "role_id" : "role",
                     is_approle ? auth->role_id : auth->role);
    value_put_string(arena, &body, is_approle ? "secret_id" : "jwt", proof);
    const char *path = arena_printf(arena, "auth/%s/login", auth->mount ? auth->mount : method);
    struct vault_request request = { "POST", path, &body, .secret = proof };
    if (path == NULL)
        return error_out_of_memory(error);
    if (transport_send(session->transport, arena, NULL, &request, &attempt->response, error)) {
        const struct value *facts = value_get(&attempt->response.body, "auth");
        return adopt(attempt, value_as_string(value_get(facts, "client_token")), facts,
                     "lease_duration", error);
    }
    if (!vault_refused(&attempt->response))
        return false;
    return error_hint(error, "%s",
                      is_approle ? "Check vault.auth: mount, role_id and secret_id_file. A wrong "
                                   "secret ID is tried again when its file changes."
                                 : "Check vault.auth: mount and role, and that the role is bound "
                                   "to this service account and namespace.");
}

static bool renew(struct session *session, struct attempt *attempt, struct error *error)
{
    struct value body = value_object();
    struct vault_request request = { "POST", "auth/token/renew-self", &body };
    struct vault_response *response = &attempt->response;
    if (!transport_send(session->transport, attempt->arena, attempt->token.secret, &request,
                        response, error))
        return false;
    int64_t ttl_s = 0;
    value_as_int64(value_get(value_get(&response->body, "auth"), "lease_duration"), &ttl_s);
    lifetime_extend(&attempt->token.lifetime, response->sent_ns, ttl_s);
    return true;
}

/* `proof` is NULL when it could not be read, and *error then says why. */
static bool renew_or_log_in(struct session *session, struct attempt *attempt, const char *proof,
                            struct error *error)
{
    struct token *token = &attempt->token;
    bool is_given = session->auth->method == VAULT_AUTH_TOKEN;
    bool is_outdated = is_given && proof && token->arena && strcmp(proof, token->secret) != 0;
    if (token->arena != NULL && !is_outdated) {
        if (!token->lifetime.is_final) {
            if (renew(session, attempt, error))
                return true;
            if (!vault_refused(&attempt->response))
                return false;
            token->lifetime.ends_ns = NEVER_NS; /* whoever gave it may be renewing it */
        }
        if (is_given) {
            if (token->lifetime.ends_ns != NEVER_NS && session->auth->token_file == NULL)
                log_warning("vault_token_ending", "The Vault token cannot be renewed any further. "
                                                  "Use a periodic token, AppRole or Kubernetes.");
            token->lifetime.due_ns = NEVER_NS;
            return true;
        }
    }
    return proof != NULL && log_in(session, attempt, proof, error);
}

/* With the lock held. */
static void settle(struct session *session, const struct attempt *attempt,
                   const struct error *failure)
{
    int64_t now_ns = clock_now_ns();
    session->tried = attempt->proof;
    if (failure == NULL) {
        if (session->token.arena != attempt->token.arena)
            arena_destroy(session->token.arena);
        session->token = attempt->token;
        session->token.checked_ns = now_ns;
        session->failure.code = ERROR_NONE;
        session->backoff.failures = 0;
        session->retry_ns = 0;
        return;
    }
    if (session->ticker != NULL && (session->failure.code == ERROR_NONE ||
                                    strcmp(session->failure.message, failure->message) != 0))
        log_error("vault_login_failed", "%s %s", failure->message, failure->hint);
    session->failure = *failure;
    session->backoff.longest_ms = vault_refused(&attempt->response) ? 15000 : 2000;
    bool counts_toward_lockout = session->auth->method == VAULT_AUTH_APPROLE &&
                                 attempt->was_login && attempt->response.status == 400;
    session->retry_ns =
        now_ns +
        (counts_toward_lockout ? APPROLE_HOLD_NS : backoff_next_ms(&session->backoff) * NS_PER_MS);
}

static bool is_usable(const struct session *session)
{
    /* Only Vault knows when a given token ends, as its giver may renew it. */
    return session->token.arena != NULL && (session->auth->method == VAULT_AUTH_TOKEN ||
                                            clock_now_ns() < session->token.lifetime.ends_ns);
}

/* Does whatever is due. Called with the lock held and nobody busy; lets go of the lock meanwhile.
 */
static void tend(struct session *session)
{
    int64_t now_ns = clock_now_ns();
    struct attempt attempt = { .token = session->token, .proof = session->tried };
    bool is_due = attempt.token.arena == NULL || now_ns >= attempt.token.lifetime.due_ns ||
                  session->failure.code != ERROR_NONE;
    bool is_watched = session->auth->method == VAULT_AUTH_TOKEN && session->auth->token_file;
    if ((!is_due && !is_watched) || (attempt.arena = arena_create(ARENA_UNBOUNDED)) == NULL)
        return;
    session->is_busy = true;
    pthread_mutex_unlock(&session->lock);

    struct error error;
    const char *proof = read_proof(session->auth, attempt.arena, &error);
    if (proof != NULL)
        digest_sha256(text_of(proof), &attempt.proof);
    bool is_new_proof = strcmp(attempt.proof.hex, session->tried.hex) != 0;
    bool is_attempted = is_new_proof || (is_due && now_ns >= session->retry_ns);
    bool is_done = is_attempted && renew_or_log_in(session, &attempt, proof, &error);

    pthread_mutex_lock(&session->lock);
    if (is_attempted)
        settle(session, &attempt, is_done ? NULL : &error);
    session->is_busy = false;
    pthread_cond_broadcast(&session->became_idle);
    arena_destroy(attempt.arena);
}

static int64_t tick(void *context)
{
    struct session *session = context;
    pthread_mutex_lock(&session->lock);
    if (!session->is_busy)
        tend(session);
    pthread_mutex_unlock(&session->lock);
    return TICK_MS;
}

bool session_keep_alive(struct session *session, struct error *error)
{
    pthread_mutex_lock(&session->lock);
    if (session->ticker == NULL)
        session->ticker = ticker_start(tick, session, error);
    bool is_running = session->ticker != NULL;
    pthread_mutex_unlock(&session->lock);
    return is_running;
}

bool session_cannot_last(struct session *session)
{
    pthread_mutex_lock(&session->lock);
    const struct lifetime *lifetime = &session->token.lifetime;
    bool ends = lifetime->is_final && lifetime->ends_ns != NEVER_NS;
    pthread_mutex_unlock(&session->lock);
    return ends && session->auth->method == VAULT_AUTH_TOKEN && session->auth->token_file == NULL;
}

struct token_term session_term(struct session *session)
{
    pthread_mutex_lock(&session->lock);
    struct token_term term = { session->token.epoch, session->token.lifetime.ends_ns };
    pthread_mutex_unlock(&session->lock);
    return term;
}

static const char *borrow_token(struct session *session, struct arena *arena, uint64_t *epoch,
                                struct error *error)
{
    pthread_mutex_lock(&session->lock);
    while (session->is_busy && !is_usable(session))
        pthread_cond_wait(&session->became_idle, &session->lock);
    if (!session->is_busy && (session->ticker == NULL || !is_usable(session)))
        tend(session);
    const char *token = is_usable(session) ? arena_strdup(arena, session->token.secret) : NULL;
    *epoch = session->token.epoch;
    if (token == NULL && session->failure.code != ERROR_NONE)
        *error = session->failure;
    else if (token == NULL)
        error_out_of_memory(error);
    pthread_mutex_unlock(&session->lock);
    return token;
}

/* After a 403. Returns whether another token may be had. Older servers do not say "invalid
 * token", so a plain denial brings the renewal forward, which tells. */
static bool doubt_token(struct session *session, uint64_t epoch, bool is_invalid)
{
    pthread_mutex_lock(&session->lock);
    while (session->is_busy)
        pthread_cond_wait(&session->became_idle, &session->lock);
    struct token *token = &session->token;
    int64_t now_ns = clock_now_ns();
    if (token->epoch == epoch && token->arena != NULL) {
        if (is_invalid) {
            arena_destroy(token->arena);
            token->arena = NULL;
            token->lifetime.ends_ns = now_ns;
            session->retry_ns = 0;
        } else if (!token->lifetime.is_final && now_ns > token->checked_ns + DOUBT_PAUSE_NS) {
            token->lifetime.due_ns = now_ns;
        }
    }
    bool is_gone = token->epoch != epoch || token->arena == NULL;
    pthread_mutex_unlock(&session->lock);
    return is_gone;
}

bool session_send(struct session *session, struct arena *arena, const struct vault_request *request,
                  struct vault_response *response, struct error *error)
{
    for (int tries = 1;; tries++) {
        uint64_t epoch = 0;
        *response = (struct vault_response){ .complaint = "" };
        const char *token = borrow_token(session, arena, &epoch, error);
        if (token == NULL)
            return false;
        bool is_done = transport_send(session->transport, arena, token, request, response, error);
        response->token_epoch = epoch;
        if (response->status != 403 || tries == 2 ||
            !doubt_token(session, epoch, says_invalid_token(response)))
            return is_done;
    }
}

bool session_log_in(struct session *session, struct arena *arena, struct error *error)
{
    uint64_t epoch = 0;
    return borrow_token(session, arena, &epoch, error) != NULL;
}
