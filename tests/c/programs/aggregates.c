/* Pointers keep their capabilities inside every kind of aggregate that clang passes as integers. */
#include "aggregates.h"
#include "check.h"

static union word global = {.text = "kept"};

#define EVERY_WAY(name, value, holds) do { \
    __typeof__(value) x = same_##name(value); CHECK(holds); \
    x = OPAQUE(&same_##name)(x); CHECK(holds); \
    x = late_##name(1, 2, 3, 4, 5, 6, x); CHECK(holds); \
    x = extra_##name(0, x); CHECK(holds); \
    x = extra_##name(1, 1, x); CHECK(holds); \
} while (0)

int main(void) {
    EVERY_WAY(word, global, x.text[3] == 't');
    EVERY_WAY(word, (union word){-7}, x.number == -7);
    EVERY_WAY(real, (union real){.text = "kept"}, x.text[3] == 't');
    EVERY_WAY(tagged, ((struct tagged){global, 4}), x.as.text[3] == 't' && x.tag == 4);
    EVERY_WAY(mixed, ((struct mixed){1.5, {.text = "kept"}}), x.as.text[3] == 't' && x.weight == 1.5);
    EVERY_WAY(nested, (struct nested){{global}}, x.outer.inner.text[3] == 't');
    EVERY_WAY(point, ((struct point){-1, 2}), x.x == -1 && x.y == 2);
    EVERY_WAY(odd, (struct odd){"abc"}, x.bytes[0] == 'a' && x.bytes[2] == 'c');
    EVERY_WAY(floats, ((struct floats){1, 2, 3}), x.x == 1 && x.y == 2 && x.z == 3);
    EVERY_WAY(large, ((struct large){"kept", {1, 2, 3}}), x.name[3] == 't' && x.more[2] == 3);
    EVERY_WAY(skewed, ((struct skewed){1, "kept"}), x.name[3] == 't' && x.kind == 1);
    EVERY_WAY(spaced, ((struct spaced){"kept", 6}), x.name[3] == 't' && x.number == 6);
    EVERY_WAY(padded, (struct padded){"kept"}, x.name[3] == 't');

    struct large original = {"", {1}};
    CHECK(scribble(original) == 99 && original.more[0] == 1);
    int five = 5;
    CHECK(mixture("iLdiwp", 1, 2.0L, 3.0, 4, (__int128)6 << 64, &five) == 42);
    CHECK(mixture("") == 0);
    puts("done");
}
