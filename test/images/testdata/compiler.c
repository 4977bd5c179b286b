// Stands in for a compiler in a Dockerfile's RUN step: writes its second argument, and the file that the third names,
// to the file that the first names.
#include <stdio.h>

int main(int argc, char **argv) {
  FILE *out = fopen(argv[1], "w"), *in = fopen(argv[3], "r");
  if (!out || !in) {
    perror("compiler");
    return 1;
  }
  fprintf(out, "%s\n", argv[2]);
  for (int c; (c = fgetc(in)) != EOF;) fputc(c, out);
  return fclose(out);
}
