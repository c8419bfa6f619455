#include "sample.h"
#include <expat.h>

static uint32_t hash, elements;

static void start(void *unused, const char *name, const char **attributes) {
    elements++;
    for (hash += name[0]; *attributes; attributes += 2) hash = hash * 31 + attributes[1][0];
}

static void text(void *unused, const char *data, int length) { hash = hash * 31 + length + data[0]; }

int main(void) {
    char *words = (char *)sample_text(1 << 16), *document = malloc(8 << 20), *end = document;
    end += sprintf(end, "<!DOCTYPE shelf [<!ENTITY press 'Plain Press'>]><shelf xmlns:n='urn:notes'>\n");
    for (int i = 0; i < 20000; i++) {
        const char *title = words + next_random() % 60000;
        end += sprintf(end, "<book id='%d' n:kind='k%d'>\n  <title>%.30s</title><by>&press;</by>\n", i, i % 7, title);
        end += sprintf(end, "  <n:note>%.*s &amp; more</n:note><!-- %d -->\n</book>\n", i % 150, title + 30, i);
    }
    end += sprintf(end, "</shelf>");
    for (int round = 0; round < 12; round++) {
        XML_Parser parser = XML_ParserCreateNS(NULL, '|');
        XML_SetStartElementHandler(parser, start);
        XML_SetCharacterDataHandler(parser, text);
        REQUIRE(XML_Parse(parser, document, end - document, 1) == XML_STATUS_OK);
        XML_ParserFree(parser);
    }
    printf("%u %x\n", elements, hash);
}
