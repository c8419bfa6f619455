/* Each program here prints the checks that fail, then "done". gcc must agree with every one. */
#include <stdio.h>
#include <string.h>

#define CHECK(condition) ((condition) ? 0 : printf("%s:%d: %s\n", __FILE__, __LINE__, #condition))
#define SAME_TEXT(a, b) CHECK(strcmp(a, b) == 0)
/* A value that no compiler may fold. */
#define OPAQUE(x) ({ volatile __typeof__(x) opaque = (x); opaque; })
