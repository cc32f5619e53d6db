/* SPDX-License-Identifier: GPL-2.0 */
/* The headers that most of the kernel includes. Each file brings its own names. */
#define KBUILD_MODNAME "kernel"
#define KBUILD_BASENAME "kernel"

#include <linux/cpu.h>
#include <linux/debugfs.h>
#include <linux/device.h>
#include <linux/filter.h>
#include <linux/fs.h>
#include <linux/interrupt.h>
#include <linux/kprobes.h>
#include <linux/mm.h>
#include <linux/module.h>
#include <linux/of.h>
#include <linux/pagemap.h>
#include <linux/sched/signal.h>
#include <linux/security.h>
#include <linux/slab.h>
#include <linux/swap.h>
#include <linux/syscalls.h>
#include <linux/uaccess.h>
#include <net/sock.h>

#undef KBUILD_MODNAME
#undef KBUILD_BASENAME
