/* A classic mistake: no room for the terminator. */
#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static char *shout(const char *text) {
    size_t length = strlen(text);
    char *loud = malloc(length);
    for (size_t i = 0; i < length; i++) loud[i] = toupper(text[i]);
    loud[length] = '\0';
    return loud;
}

int main(int argc, char **argv) {
    puts(shout(argc > 1 ? argv[1] : "hello"));
    return 0;
}
