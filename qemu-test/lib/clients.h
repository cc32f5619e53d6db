/* SPDX-License-Identifier: MIT OR Apache-2.0 */
/* The modules of $MODULES: pmu_notify, and the clients that have markers or call it. */
#ifndef CLIENTS_H
#define CLIENTS_H

/* Both return 0 or an errno. */
int try_insmod(const char *name);
int try_rmmod(const char *name);

const char *random_client(void);

/* Those that were not built are left out. */
void load_clients(void);
void unload_clients(void);

/* The name of a marker in a client, or in the guest's kernel. */
const char *random_marker(void);

/* Runs code in one of the clients, if it is loaded. */
void use_clients(void);

#endif
