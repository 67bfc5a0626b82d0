// A WASI command is a plugin with one tool, run. If it exits with an error, nothing that it wrote is kept.

#include <ctype.h>
#include <stdio.h>

int main(int argc, char **argv) {
    if (argc != 2) {
        fputs("give the path of one file\n", stderr);
        return 2;
    }
    FILE *file = fopen(argv[1], "r");
    long words = 0, lines = 0;
    for (int previous = '\n', next; file && (next = getc(file)) != EOF; previous = next) {
        words += isspace(previous) && !isspace(next);
        lines += previous == '\n';
    }
    if (!file || ferror(file)) {
        perror(argv[1]);
        return 1;
    }
    printf("%ld words, %ld lines\n", words, lines);
    return 0;
}
