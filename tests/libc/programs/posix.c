/* Works only in the current folder, with its own children, and on the loopback address. */
#define _GNU_SOURCE
#include <arpa/inet.h>
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <glob.h>
#include <netdb.h>
#include <poll.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

#define SHOW(value) printf("%s = %ld\n", #value, (long)(value))

static int visible(const struct dirent *entry) { return entry->d_name[0] != '.'; }
static int visit(const char *path, const struct stat *status, int kind, struct FTW *place) {
    printf("%s %d %s %d %d\n", path, kind, path + place->base, place->level, S_ISDIR(status->st_mode));
    return 0;
}

static void files(void) {
    char text[16] = "", other[4] = "", name[] = "tempXXXXXX";
    struct stat status;
    mkdir("top", 0700), mkdir("top/inner", 0700);
    int file = open("top/inner/file", O_RDWR | O_CREAT, 0600);
    SHOW(writev(file, (struct iovec[]){{"abc", 3}, {"defg", 4}}, 2));
    SHOW(preadv(file, (struct iovec[]){{text, 2}, {other, 3}}, 2, 1));
    SHOW(fstat(file, &status) + status.st_size + (status.st_mode & 0777));
    SHOW(fcntl(file, F_GETFL) & O_ACCMODE);
    struct flock lock = {.l_type = F_WRLCK};
    SHOW(fcntl(file, F_SETLK, &lock) + fcntl(file, F_GETLK, &lock) + lock.l_type);
    printf("%s %s\n", text, other);
    SHOW(close(file) + close(file) + errno);
    SHOW(nftw("top", visit, 4, 0));
    SHOW(nftw("top", visit, 4, FTW_DEPTH | FTW_PHYS));
    SHOW(nftw("missing", visit, 4, 0));
    symlink("top/inner", "link");
    SHOW(readlink("link", text, sizeof text));
    char *real = realpath("link", 0), *here = getcwd(0, 0);
    puts(real + strlen(here));
    free(real), free(here);
    SHOW(close(mkstemp(name)) + unlink(name));

    struct dirent **entries;
    int count = scandir("top/inner/..", &entries, visible, alphasort);
    while (count--) puts(entries[count]->d_name), free(entries[count]);
    free(entries);
    DIR *folder = opendir("top");
    for (count = 0; readdir(folder);) count++;
    SHOW(count + closedir(folder));
    glob_t matches = {.gl_offs = 1};
    SHOW(glob("top/*/f*", GLOB_DOOFFS, 0, &matches));
    SHOW(glob("l*k", GLOB_DOOFFS | GLOB_APPEND, 0, &matches));
    printf("%zu %s %s %s\n", matches.gl_pathc, matches.gl_pathv[0], matches.gl_pathv[1], matches.gl_pathv[2]);
    globfree(&matches);
    SHOW(glob("none*", 0, 0, &matches));
}

static void mappings(void) {
    int file = open("top/inner/file", O_RDWR);
    char *shared = mmap(0, 7, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0), first;
    shared[0] = 'A';
    SHOW(msync(shared, 7, MS_SYNC) + pread(file, &first, 1, 0) + first);
    puts(shared);
    SHOW(munmap(shared, 7));
    SHOW(mmap(0, 7, PROT_READ, MAP_SHARED, -1, 0) == MAP_FAILED && errno == EBADF);
    char **words = mmap(0, 8192, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    words[600] = "moved";
    words = mremap(words, 8192, 1 << 22, MREMAP_MAYMOVE);
    printf("%s %p\n", words[600], words[100000]);
    SHOW(munmap(words, 1 << 22));
    char *reserved = mmap(0, 1 << 30, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    SHOW(mprotect(reserved + 4096, 4096, PROT_READ | PROT_WRITE));
    reserved[4096] = 1;
    SHOW(madvise(reserved + 4096, 4096, MADV_DONTNEED) + reserved[4096]);
    SHOW(mmap(reserved, 4096, PROT_READ, MAP_PRIVATE | MAP_FIXED, file, 0) == reserved);
    puts(reserved);
}

static void processes(void) {
    int ends[2], status, waiting;
    char text[32] = "";
    pipe(ends);
    fflush(stdout);
    pid_t child = fork();
    if (!child) {
        dup2(ends[1], 1);
        execle("/bin/sh", "sh", "-c", "echo $X; exit 4", (char *)0, (char *[]){"X=forked", 0});
        _exit(1);
    }
    SHOW(waitpid(child, &status, 0) == child ? WEXITSTATUS(status) : -1);
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, ends[1], 1);
    SHOW(posix_spawnp(&child, "echo", &actions, 0, (char *[]){"echo", "spawned", 0}, environ));
    posix_spawn_file_actions_destroy(&actions);
    waitpid(child, 0, 0);

    struct pollfd polled = {ends[0], POLLIN};
    fd_set set;
    FD_ZERO(&set);
    FD_SET(ends[0], &set);
    SHOW(poll(&polled, 1, 0) + polled.revents + select(ends[0] + 1, &set, 0, 0, &(struct timeval){0}));
    int poller = epoll_create1(0);
    struct epoll_event events[2];
    epoll_ctl(poller, EPOLL_CTL_ADD, ends[0], &(struct epoll_event){EPOLLIN, {.ptr = strdup("attached")}});
    SHOW(epoll_wait(poller, events, 2, 0));
    puts(events[0].data.ptr);
    SHOW(ioctl(ends[0], FIONREAD, &waiting) + waiting);
    read(ends[0], text, sizeof text);
    puts(text);
}

static void sockets(void) {
    struct addrinfo *found;
    SHOW(getaddrinfo("127.0.0.1", "0", &(struct addrinfo){AI_NUMERICHOST | AI_NUMERICSERV, AF_INET, SOCK_STREAM}, &found));
    int server = socket(found->ai_family, found->ai_socktype, 0), client = socket(AF_INET, SOCK_STREAM, 0);
    SHOW(setsockopt(server, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)));
    if (bind(server, found->ai_addr, found->ai_addrlen) || listen(server, 1)) exit(1);
    freeaddrinfo(found);
    struct sockaddr_in address;
    socklen_t size = sizeof address;
    char text[INET_ADDRSTRLEN] = "";
    if (getsockname(server, (void *)&address, &size)) exit(1);
    SHOW(connect(client, (void *)&address, size));
    int accepted = accept(server, 0, 0);
    SHOW(send(client, "ping", 5, 0));
    SHOW(recv(accepted, text, sizeof text, 0));
    puts(text);
    printf("%s %s\n", inet_ntop(AF_INET, &address.sin_addr, text, sizeof text), inet_ntoa(address.sin_addr));

    int pair[2];
    socketpair(AF_UNIX, SOCK_DGRAM, 0, pair);
    _Alignas(8) char control[CMSG_SPACE(sizeof(int))] = "";
    struct msghdr message = {.msg_iov = &(struct iovec){text, 3}, .msg_iovlen = 1, .msg_control = control, .msg_controllen = sizeof control};
    *CMSG_FIRSTHDR(&message) = (struct cmsghdr){CMSG_LEN(sizeof(int)), SOL_SOCKET, SCM_RIGHTS};
    *(int *)CMSG_DATA(CMSG_FIRSTHDR(&message)) = client;
    SHOW(sendmsg(pair[0], &message, 0));
    SHOW(recvmsg(pair[1], &message, 0));
    for (struct cmsghdr *part = CMSG_FIRSTHDR(&message); part; part = CMSG_NXTHDR(&message, part))
        SHOW(write(*(int *)CMSG_DATA(part), "x", 1));
}

int main(void) {
    files();
    mappings();
    processes();
    sockets();
}
