// SPDX-License-Identifier: MIT OR Apache-2.0
/*
 * supervise PATTERNS SECONDS < PLAN
 *
 * Runs each "name<TAB>shell command" line of the plan in a session and a folder
 * of its own, and prints one result for it. A test fails by its status, by
 * taking too long, or by a line of the kernel's log that matches a pattern.
 */
#include <errno.h>
#include <error.h>
#include <fcntl.h>
#include <ftw.h>
#include <regex.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define MARK "pmu_notify test: "
#define EXIT_SKIP 77
#define MAX_PATTERNS 64
#define SECONDS_TO_DIE 20
#define SECONDS_PER_NOTICE 20

static regex_t patterns[MAX_PATTERNS];
static int pattern_count, kmsg, slow = 1;
static sigset_t signals;

static void load_patterns(const char *path)
{
	FILE *file = fopen(path, "re");
	char line[256];

	if (!file)
		error(2, errno, "%s", path);
	while (fgets(line, sizeof(line), file)) {
		line[strcspn(line, "\n")] = 0;
		if (!line[0] || line[0] == '#')
			continue;
		if (pattern_count == MAX_PATTERNS ||
		    regcomp(&patterns[pattern_count++], line, REG_EXTENDED | REG_NOSUB))
			error(2, 0, "%s: cannot use '%s'", path, line);
	}
	fclose(file);
}

/* Appends the kernel's new messages to `out`. Returns whether one is an error. */
static bool drain_kernel_log(FILE *out)
{
	char record[8192];
	bool bad = false;

	for (;;) {
		ssize_t size = read(kmsg, record, sizeof(record) - 1);
		char *text;

		if (size < 0 && errno == EPIPE) {
			fputs("kernel: (the log overflowed)\n", out);
			bad = true;
			continue;
		}
		if (size <= 0)
			return bad;
		record[size] = 0;
		record[strcspn(record, "\n")] = 0;
		text = strchr(record, ';');
		text = text ? text + 1 : record;
		if (!strncmp(text, MARK, strlen(MARK)))
			continue;
		fprintf(out, "kernel: %s\n", text);
		for (int i = 0; i < pattern_count; i++)
			bad |= !regexec(&patterns[i], text, 0, NULL, 0);
	}
}

static double now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec + time.tv_nsec / 1e9;
}

/* Returns false if the child is still there at `deadline`. */
static bool wait_until(pid_t child, double deadline, int *status)
{
	while (waitpid(child, status, WNOHANG) != child) {
		struct timespec pause = { .tv_sec = deadline - now() + 1 };
		int received;

		if (now() >= deadline)
			return false;
		received = sigtimedwait(&signals, NULL, &pause);
		if (received == SIGINT || received == SIGTERM) {
			kill(-child, SIGKILL);
			exit(128 + received);
		}
	}
	return true;
}

/* A test asks for more time by writing the seconds to $TEST_DIR/.timeout. */
static int allowed_seconds(const char *folder, int seconds)
{
	char path[64];
	FILE *file;
	int asked;

	snprintf(path, sizeof(path), "%s/.timeout", folder);
	file = fopen(path, "re");
	if (file) {
		if (fscanf(file, "%d", &asked) == 1)
			seconds = asked;
		fclose(file);
	}
	return seconds * slow;
}

/* Returns false after a time-out. The notices tell the host that we are alive. */
static bool await_test(const char *name, pid_t child, const char *folder, int seconds, int *status)
{
	double start = now(), notice = start + SECONDS_PER_NOTICE * slow;

	while (!wait_until(child, now() + 2, status)) {
		if (now() - start >= allowed_seconds(folder, seconds))
			return false;
		if (now() >= notice) {
			printf("...  %s is still running\n", name);
			notice = now() + SECONDS_PER_NOTICE * slow;
		}
	}
	return true;
}

static pid_t start_test(const char *command, const char *folder, int output)
{
	pid_t child = fork();

	if (child < 0)
		error(2, errno, "fork");
	if (child)
		return child;
	sigprocmask(SIG_UNBLOCK, &signals, NULL);
	close(0);
	if (setsid() >= 0 && !chdir(folder) && !open("/dev/null", O_RDONLY) &&
	    dup2(output, 1) == 1 && dup2(output, 2) == 2 && !setenv("TEST_DIR", folder, 1))
		execl("/bin/sh", "sh", "-c", command, NULL);
	perror("cannot start the test");
	_exit(127);
}

static int remove_entry(const char *path, const struct stat *stat, int type, struct FTW *walk)
{
	(void)stat, (void)type, (void)walk;
	remove(path);
	return 0;
}

static void print_output(FILE *output)
{
	char line[4096];

	rewind(output);
	while (fgets(line, sizeof(line), output))
		printf("    %.*s\n", (int)strcspn(line, "\n"), line);
}

/* The reason is the last line that has "SKIP: " in it. */
static void print_skip(const char *name, FILE *output)
{
	char line[512], reason[512] = "no reason given";

	rewind(output);
	while (fgets(line, sizeof(line), output)) {
		const char *mark = strstr(line, "SKIP: ");

		if (mark)
			strcpy(reason, mark + strlen("SKIP: "));
	}
	printf("skip %s: %.*s\n", name, (int)strcspn(reason, "\n"), reason);
}

/* Returns false if the test failed. */
static bool run_test(const char *name, const char *command, int seconds)
{
	char folder[] = "/tmp/test.XXXXXX", failure[64] = "";
	const char *verbose = getenv("V");
	FILE *output = tmpfile();
	bool stuck = false;
	int status = 0;
	pid_t child;

	if (!output || !mkdtemp(folder) || chmod(folder, 01777))
		error(2, errno, "cannot write in /tmp");
	fcntl(fileno(output), F_SETFD, FD_CLOEXEC);
	fcntl(fileno(output), F_SETFL, O_APPEND);
	/* This names the test in the log that the host prints after a crash. */
	dprintf(kmsg, "<6>" MARK "%s\n", name);

	child = start_test(command, folder, fileno(output));
	if (!await_test(name, child, folder, seconds, &status)) {
		sprintf(failure, "timed out after %d s", allowed_seconds(folder, seconds));
		kill(-child, SIGKILL);
		stuck = !wait_until(child, now() + SECONDS_TO_DIE * slow, &status);
	} else if (WIFSIGNALED(status)) {
		sprintf(failure, "killed by signal %d", WTERMSIG(status));
	} else if (WEXITSTATUS(status) && WEXITSTATUS(status) != EXIT_SKIP) {
		sprintf(failure, "exit status %d", WEXITSTATUS(status));
	}
	kill(-child, SIGKILL);
	if (drain_kernel_log(output))
		strcpy(failure, "the kernel reported an error");

	if (failure[0])
		printf("FAIL %s: %s\n", name, failure);
	else if (WEXITSTATUS(status) == EXIT_SKIP)
		print_skip(name, output);
	else
		printf("ok   %s\n", name);
	if (failure[0] || (verbose && verbose[0]))
		print_output(output);
	if (stuck)
		error(2, 0, "%s cannot be killed, so the other tests have not run", name);
	fclose(output);
	nftw(folder, remove_entry, 16, FTW_DEPTH | FTW_PHYS | FTW_MOUNT);
	return !failure[0];
}

int main(int argc, char **argv)
{
	const char *recover = getenv("AFTER_FAILURE");
	bool passed = true;
	char line[4096];

	if (argc != 3)
		error(2, 0, "usage: supervise PATTERNS SECONDS < PLAN");
	load_patterns(argv[1]);
	if (getenv("SLOW"))
		slow = atoi(getenv("SLOW"));
	kmsg = open("/dev/kmsg", O_RDWR | O_NONBLOCK | O_CLOEXEC);
	if (kmsg < 0 || lseek(kmsg, 0, SEEK_END) < 0)
		error(2, errno, "the tests need root, to read /dev/kmsg");
	setvbuf(stdout, NULL, _IOLBF, 0);
	sigemptyset(&signals);
	sigaddset(&signals, SIGCHLD);
	sigaddset(&signals, SIGINT);
	sigaddset(&signals, SIGTERM);
	sigprocmask(SIG_BLOCK, &signals, NULL);

	while (fgets(line, sizeof(line), stdin)) {
		char *command = line;
		const char *name = strsep(&command, "\t");

		if (!command)
			error(2, 0, "no command for %s", name);
		if (run_test(name, command, atoi(argv[2])))
			continue;
		passed = false;
		if (recover && system(recover))
			puts("    (the guest could not be put back in order)");
	}
	return !passed;
}
