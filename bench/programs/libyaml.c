#include "sample.h"
#include <yaml.h>

int main(void) {
    size_t room = 4 << 20, size = 0;
    char *words = (char *)sample_text(1 << 16), *text = malloc(room), *end = text;
    unsigned char *output = malloc(room);
    for (int i = 0; i < 8000; i++) {
        const char *name = words + next_random() % 60000;
        end += sprintf(end, "- id: %d\n  name: x%.20sx\n  tags: [a%d, b, {c: %d}]\n", i, name, i % 7, i % 11);
        end += sprintf(end, "  note: \"%.*s\\n\"\n  body: |\n    x%.40s\n", i % 90, name + 20, name + 110);
    }
    for (int round = 0; round < 6; round++) {
        yaml_parser_t parser;
        yaml_emitter_t emitter;
        yaml_document_t document;
        REQUIRE(yaml_parser_initialize(&parser) && yaml_emitter_initialize(&emitter));
        yaml_parser_set_input_string(&parser, (unsigned char *)text, end - text);
        yaml_emitter_set_output_string(&emitter, output, room, &size);
        REQUIRE(yaml_parser_load(&parser, &document) && yaml_emitter_dump(&emitter, &document));
        REQUIRE(yaml_emitter_close(&emitter));
        yaml_parser_delete(&parser);
        yaml_emitter_delete(&emitter);
    }
    printf("%zu %x\n", size, checksum(output, size));
}
