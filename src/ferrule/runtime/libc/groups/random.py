"""stdlib.h and sys/random.h: random numbers."""

from ferrule.runtime.libc.wrappers import wrap

wrap("""
int     rand()
void    srand(uint)
int     rand_r(out[int])
long    random()
void    srandom(uint)
double  drand48()
double  erand48(out[6])
long    lrand48()
long    nrand48(out[6])
long    mrand48()
long    jrand48(out[6])
void    srand48(long)
void    lcong48(out[14])
long    getrandom(into[size], size size, uint) blocks
int     getentropy(into[size], size size) blocks
uint    arc4random()
uint    arc4random_uniform(uint)
void    arc4random_buf(into[size], size size)
""")
