/* clang performs these on integers, and yet the pointers that come out must work. */
#include "check.h"
#include <stdatomic.h>
#include <stdint.h>

static char *plain = "zero";
static _Atomic(char *) typed;
static _Atomic struct box { char *text; } boxed;
static uintptr_t as_integer;

static void builtins(void) {
    CHECK(__sync_bool_compare_and_swap(&plain, plain, "one"));
    SAME_TEXT(__sync_val_compare_and_swap(&plain, 0, 0), "one");
    SAME_TEXT(__sync_lock_test_and_set(&plain, "two"), "one");
    SAME_TEXT(__atomic_exchange_n(&plain, "three", __ATOMIC_ACQ_REL), "two");
    SAME_TEXT(__atomic_load_n(&plain, OPAQUE(__ATOMIC_ACQUIRE)), "three");
    __atomic_store_n(&plain, "four", __ATOMIC_RELEASE);
    char *seen = "other", *next = "five";
    CHECK(!__atomic_compare_exchange_n(&plain, &seen, next, 0, __ATOMIC_SEQ_CST, __ATOMIC_RELAXED));
    SAME_TEXT(seen, "four");
    CHECK(__atomic_compare_exchange(&plain, &seen, &next, 0, __ATOMIC_SEQ_CST, __ATOMIC_RELAXED));
    SAME_TEXT(__atomic_fetch_add(&plain, 1, __ATOMIC_RELAXED), "five");
    SAME_TEXT(__atomic_add_fetch(&plain, 1, __ATOMIC_RELAXED), "ve");
    __atomic_load(&plain, &seen, __ATOMIC_SEQ_CST);
    SAME_TEXT(seen, "ve");
    as_integer = (uintptr_t) "six";
    SAME_TEXT((char *)__sync_lock_test_and_set(&as_integer, 0), "six");
}

static void standard(void) {
    typed = "seven";
    typed++;
    SAME_TEXT(atomic_exchange(&typed, "eight"), "even");
    SAME_TEXT(atomic_load(&typed), "eight");
    boxed = (struct box){"nine"};
    struct box box = boxed;
    SAME_TEXT(box.text, "nine");
    box = atomic_exchange(&boxed, (struct box){"ten"});
    SAME_TEXT(box.text, "nine");
    box = atomic_load(&boxed);
    SAME_TEXT(box.text, "ten");
}

static void numbers(void) {
    static _Atomic long count = 5;
    static _Atomic double real = 1;
    static unsigned char byte = 0xF0;
    long expected = 6;
    count++;
    CHECK(atomic_compare_exchange_strong(&count, &expected, -1) && atomic_fetch_xor(&count, 1) == -1);
    atomic_thread_fence(memory_order_seq_cst);
    CHECK(count == -2 && (real += 0.5) == 1.5);
    static _Atomic float single = 2;
    char text[8];
    sprintf(text, "%g", single);
    SAME_TEXT(text, "2");
    CHECK(__atomic_nand_fetch(&byte, 0x30, __ATOMIC_RELAXED) == 0xCF);
}

int main(void) {
    builtins();
    standard();
    numbers();
    puts("done");
}
