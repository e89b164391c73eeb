/* Holds a pod's namespaces open. As process 1, it gets only the signals that it handles. */
#include <signal.h>
#include <unistd.h>

static void leave(int number) { _exit(0); }

int main(void) {
  signal(SIGCHLD, SIG_IGN);
  signal(SIGINT, leave);
  signal(SIGTERM, leave);
  for (;;) pause();
}
