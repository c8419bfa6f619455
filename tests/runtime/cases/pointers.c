#include "cases.h"

struct holder { char *text; long number; };
struct __attribute__((packed)) packed { char tag; char *text; };
union word { long number; char *text; };

CASE(memcpy_destination_too_small) {
    memcpy(malloc(7), "12345678", 8); // out-of-bounds
}
CASE(memcpy_source_too_small) {
    memcpy(malloc(100), "1234", 5 + one); // out-of-bounds
}
CASE(memcpy_of_a_negative_size) {
    memcpy(malloc(8), "1234", -one); // out-of-bounds
}
CASE(memmove_up_by_one) {
    char *p = malloc(200);
    memmove(p + 1, p, 200); // out-of-bounds
}
CASE(memset_one_too_many) {
    char bytes[32];
    memset(bytes, 0, 33); // out-of-bounds
}
CASE(memset_starts_before) {
    memset((char *)malloc(32) - one, 0, 8 * one); // out-of-bounds
}
CASE(memcpy_keeps_bounds) {
    struct holder from[20] = {[19].text = malloc(4)}, to[20];
    memcpy(to, from, sizeof to * one);
    to[19].text[3] = 1;
    to[19].text[4] = 1; // out-of-bounds
}
CASE(strcpy_forgets_the_terminator) {
    strcpy(malloc(4), HIDE("four")); // out-of-bounds
}
CASE(sprintf_overflows) {
    char text[4];
    sprintf(text, "%ld", 1000 * one); // out-of-bounds
}
CASE(printf_of_unterminated_text) {
    printf("%s.", (char *)memset(malloc(3), 'x', 3)); // out-of-bounds
}

CASE(pointer_made_of_text) {
    char text[32];
    sprintf(text, "%ld", 0x7fff00001000 * one);
    sink = *(char *)atol(text); // no-capability
}
CASE(pointer_stored_as_a_number) {
    union word *w = malloc(sizeof *w);
    w->number = one << 40;
    sink = *HIDE(w)->text; // no-capability
}
CASE(pointer_copied_byte_by_byte) {
    char *from = malloc(8), **to = malloc(8);
    for (int i = 0; i < 8; i++)
        ((volatile char *)to)[i] = ((volatile char *)&from)[i];
    **HIDE(to) = 1; // no-capability
}
CASE(pointer_overwritten_with_another_address) {
    union word *w = malloc(sizeof *w);
    w->text = malloc(8);
    HIDE(w)->number += 64;
    *HIDE(w)->text = 1; // out-of-bounds
}
CASE(address_of_an_object_never_exposed) {
    char *hidden = malloc(8);
    long address = 0;
    for (int i = 0; i < 8; i++)
        address |= (long)((volatile unsigned char *)&hidden)[i] << 8 * i;
    *(char *)address = 1; // no-capability
}
CASE(round_trip_keeps_bounds) {
    sink = (uintptr_t)malloc(8);
    ((char *)sink)[8] = 1; // out-of-bounds
}
CASE(packed_pointer_keeps_bounds) {
    struct packed *p = malloc(sizeof *p);
    p->text = malloc(2);
    HIDE(p)->text[2] = 1; // out-of-bounds
}
CASE(atomic_pointer_keeps_bounds) {
    static _Atomic(char *) cell;
    atomic_store(&cell, malloc(2));
    atomic_load(&cell)[2] = 1; // out-of-bounds
}
static NOINLINE void dirty_the_stack(void) {
    char *volatile pointers[32];
    for (int i = 0; i < 32 * one; i++)
        pointers[i] = kept;
}
static NOINLINE void use_what_was_left(void) {
    volatile union word words[32];
    words[16 * one].number = sink;
    *words[16 * one].text = 1; // no-capability
}
CASE(stack_keeps_no_stale_capability) {
    kept = malloc(8);
    sink = one << 40;
    dirty_the_stack();
    use_what_was_left();
}

CASE(round_trips_through_integers) {
    static int global = 5;
    int local = 6, *heap = malloc(4);
    *heap = 7;
    volatile uintptr_t words[] = {(uintptr_t)&global, (uintptr_t)&local | 1, ~(uintptr_t)heap};
    heap = NULL;
    churn();
    printf("%d %d %d\n", *(int *)words[0], *(int *)(words[1] & ~1ul), *(int *)~words[2]);
}
CASE(pointer_aligned_by_arithmetic) {
    char *p = (char *)(((uintptr_t)malloc(200) + 63) & -64);
    strcpy(p, "aligned");
    puts(p);
}
CASE(one_past_the_end_through_an_integer) {
    char *p = strdup("abcdefghijklmno");
    sink = (uintptr_t)(p + 16);
    puts((char *)sink - 3);
}
CASE(xor_linked_list) {
    struct cell { uintptr_t link; int value; } *before = NULL, *here = NULL;
    for (int i = 0; i < 4; i++) {
        struct cell *made = malloc(sizeof *made);
        *made = (struct cell){(uintptr_t)here, i};
        if (here)
            here->link ^= (uintptr_t)made;
        here = made;
    }
    while (here) {
        struct cell *next = (struct cell *)(here->link ^ (uintptr_t)before);
        printf("%d ", here->value);
        before = here;
        here = next;
    }
}
static NOINLINE union word same_word(union word w) { return w; }
CASE(union_passed_as_an_integer) { puts(same_word((union word){.text = "in a union"}).text); }
CASE(pointers_copied_at_every_alignment) {
    char *bytes = malloc(64);
    for (int offset = 0; offset < 9; offset++) {
        struct holder from = {"abcdefghi" + offset, offset}, to;
        memcpy(bytes + offset, &from, sizeof from * one);
        memcpy(&to, bytes + offset, sizeof to * one);
        printf("%s %ld\n", to.text, to.number);
    }
}
CASE(pointers_moved_over_each_other) {
    char *words[40] = {"a", "b", "c"};
    for (int i = 0; i < 37; i++)
        memmove(words + 1, words, 39 * sizeof *words);
    memmove(words + 30, words + 37 * one, 3 * sizeof *words);
    printf("%s%s%s %s\n", words[30], words[31], words[32], words[39]);
}
CASE(packed_array_of_pointers) {
    struct packed rows[3] = {{1, "x"}, {2, "y"}, {3, strdup("z")}}, *p = HIDE(rows);
    p[0] = p[2];
    churn();
    printf("%s%s%s\n", p[0].text, p[1].text, p[2].text);
}
CASE(empty_copies_need_no_object) {
    memcpy(HIDE((char *)0), HIDE((char *)0), zero);
    memset((char *)malloc(4) + 4, 0, zero);
    puts("done");
}
CASE(atomic_operations_on_pointers) {
    static char *cell = "first";
    char *expected = "wrong";
    int swapped = __atomic_compare_exchange_n(&cell, &expected, "x", 0, 5, 5);
    printf("%d %s ", swapped, expected);
    printf("%s ", __sync_val_compare_and_swap(&cell, expected, "second"));
    printf("%s ", __atomic_exchange_n(&cell, "third", __ATOMIC_SEQ_CST));
    printf("%s ", __atomic_fetch_add(&cell, 2, __ATOMIC_SEQ_CST));
    puts(cell);
}
