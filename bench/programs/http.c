#include "sample.h"
#include <http_parser.h>

static uint32_t hash, requests;

static int piece(http_parser *parser, const char *data, size_t size) {
    hash = hash * 31 + size + data[0];
    return 0;
}

static int complete(http_parser *parser) {
    requests++;
    return 0;
}

int main(void) {
    char *words = (char *)sample_text(1 << 16), *stream = malloc(4 << 20), *end = stream;
    for (int i = 0; i < 10000; i++) {
        const char *text = words + next_random() % 60000;
        end += sprintf(end, "%s /shelf/%d/book?page=%u HTTP/1.1\r\n", i % 4 ? "GET" : "POST", i, next_random());
        end += sprintf(end, "Host: localhost\r\nConnection: keep-alive\r\nAccept: text/html, */*;q=0.8\r\n");
        end += sprintf(end, "Cookie: note=%.*s\r\n", i % 120, text);
        end += i % 4 ? sprintf(end, "\r\n") : sprintf(end, "Content-Length: 40\r\n\r\n%.40s", text);
    }
    http_parser_settings settings = {
        .on_url = piece, .on_header_field = piece, .on_body = piece, .on_message_complete = complete};
    for (int round = 0; round < 120; round++) {
        http_parser parser;
        http_parser_init(&parser, HTTP_REQUEST);
        REQUIRE(http_parser_execute(&parser, &settings, stream, end - stream) == end - stream);
    }
    printf("%u %x\n", requests, hash);
}
