"""A parser with a planted bug, and a process that goes on parsing: python fragile_parser.py"""

import ferrule

parser = ferrule.load_c(
    source="""
    #include <stdlib.h>
    struct setting { char name[8]; long value; };

    struct setting parse(const char *line) {
        char name[8] = "";
        int n = 0;
        while (*line != '=') name[n++] = *line++;  /* trusts its input twice */
        struct setting found = {.value = atol(line + 1)};
        while (n--) found.name[n] = name[n];
        return found;
    }
    """
)

for line in "width=80", "much_too_long=1", "oops", "height=24":
    try:
        setting = parser.parse(line)
        print(setting.name, setting.value)
    except ferrule.Fault as fault:
        print(f"refused {line!r}: {fault.kind}")
