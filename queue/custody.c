#include "queue/custody.h"

#define SLOT_MASK (2 * CUSTODY_MAX_JOBS - 1)

void custody_init(struct custody *custody)
{
    pthread_mutex_init(&custody->lock, NULL);
    clock_cond_init(&custody->released);
}

void custody_destroy(struct custody *custody)
{
    pthread_cond_destroy(&custody->released);
    pthread_mutex_destroy(&custody->lock);
}

static bool is_free(struct custody_slot slot)
{
    return slot.major == 0 && slot.minor == 0;
}

static size_t home_of(uint64_t major, uint64_t minor)
{
    const uint64_t golden_ratio = UINT64_C(0x9e3779b97f4a7c15);
    return (size_t)((((major << 20) + minor) * golden_ratio) >> 40) & SLOT_MASK;
}

/* The receipt's slot, or the free one where it belongs. */
static size_t find(const struct custody *custody, const struct receipt *receipt)
{
    uint64_t major = receipt->words[RECEIPT_MAJOR];
    uint64_t minor = receipt->words[RECEIPT_MINOR];
    size_t at = home_of(major, minor);
    while (!is_free(custody->slots[at]) &&
           (custody->slots[at].major != major || custody->slots[at].minor != minor))
        at = (at + 1) & SLOT_MASK;
    return at;
}

/* Moves later slots back over the hole, so that no search ends early. */
static void vacate(struct custody *custody, size_t hole)
{
    struct custody_slot *slots = custody->slots;
    for (size_t at = (hole + 1) & SLOT_MASK; !is_free(slots[at]); at = (at + 1) & SLOT_MASK) {
        size_t home = home_of(slots[at].major, slots[at].minor);
        if (((at - home) & SLOT_MASK) >= ((at - hole) & SLOT_MASK)) {
            slots[hole] = slots[at];
            hole = at;
        }
    }
    slots[hole] = (struct custody_slot){ 0 };
}

static size_t room_now(const struct custody *custody)
{
    if (custody->is_alone || custody->bytes >= CUSTODY_MAX_BYTES)
        return 0;
    return CUSTODY_MAX_JOBS - custody->count;
}

static size_t is_empty_now(const struct custody *custody)
{
    return custody->count == 0;
}

static size_t wait_for(struct custody *custody, size_t (*measure)(const struct custody *),
                       int64_t wait_ms)
{
    pthread_mutex_lock(&custody->lock);
    if (measure(custody) == 0 && wait_ms > 0) {
        int64_t until_ns = clock_now_ns() + wait_ms * NS_PER_MS;
        while (measure(custody) == 0 &&
               clock_cond_wait_until(&custody->released, &custody->lock, until_ns))
            continue;
    }
    size_t result = measure(custody);
    pthread_mutex_unlock(&custody->lock);
    return result;
}

size_t custody_room(struct custody *custody, int64_t wait_ms)
{
    return wait_for(custody, room_now, wait_ms);
}

bool custody_is_empty(struct custody *custody, int64_t wait_ms)
{
    return wait_for(custody, is_empty_now, wait_ms) != 0;
}

bool custody_holds(struct custody *custody, const struct receipt *receipt)
{
    pthread_mutex_lock(&custody->lock);
    bool holds = !is_free(custody->slots[find(custody, receipt)]);
    pthread_mutex_unlock(&custody->lock);
    return holds;
}

bool custody_take(struct custody *custody, const struct delivery *delivery)
{
    const uint64_t *words = delivery->receipt.words;
    pthread_mutex_lock(&custody->lock);
    struct custody_slot *slot = &custody->slots[find(custody, &delivery->receipt)];
    bool is_new = is_free(*slot);
    if (is_new) {
        *slot = (struct custody_slot){ words[RECEIPT_MAJOR], words[RECEIPT_MINOR] };
        custody->count++;
        custody->bytes += words[RECEIPT_BYTES];
        custody->is_alone |= delivery->kind == DELIVERY_ALONE;
    }
    pthread_mutex_unlock(&custody->lock);
    return is_new;
}

void custody_release(struct custody *custody, const struct completion *completions, size_t count)
{
    pthread_mutex_lock(&custody->lock);
    for (size_t i = 0; i < count; i++) {
        const struct receipt *receipt = completions[i].receipt;
        if (receipt == NULL)
            continue;
        size_t at = find(custody, receipt);
        if (is_free(custody->slots[at]))
            continue;
        vacate(custody, at);
        custody->count--;
        custody->bytes -= receipt->words[RECEIPT_BYTES];
    }
    custody->is_alone &= custody->count > 0;
    pthread_mutex_unlock(&custody->lock);
    pthread_cond_signal(&custody->released);
}
