#include "sample.h"
#include <scheme.h>

static const char program[] =
    "(define (show x) (display x) (newline))"
    "(define (fib n) (if (< n 2) n (+ (fib (- n 1)) (fib (- n 2)))))"
    "(define (numbers n seed)"
    "  (if (= n 0) '() (cons seed (numbers (- n 1) (remainder (* seed 16807) 2147483647)))))"
    "(define (insert x tree)"
    "  (cond ((null? tree) (vector x '() '()))"
    "        ((< x (vector-ref tree 0)) (vector-set! tree 1 (insert x (vector-ref tree 1))) tree)"
    "        (#t (vector-set! tree 2 (insert x (vector-ref tree 2))) tree)))"
    "(define (fold f total items) (if (null? items) total (fold f (f (car items) total) (cdr items))))"
    "(define (size tree) (if (null? tree) 0 (+ 1 (size (vector-ref tree 1)) (size (vector-ref tree 2)))))"
    "(show (fib 23))"
    "(show (size (fold insert '() (numbers 3000 1))))";

int main(void) {
    scheme *machine = scheme_init_new();
    scheme_set_output_port_file(machine, stdout);
    scheme_load_string(machine, program);
    scheme_deinit(machine);
}
