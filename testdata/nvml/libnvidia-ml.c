// A stand-in for NVIDIA's management library, for tests on machines without a GPU:
//
//   cc -shared -fPIC -o DIR/libnvidia-ml.so.1 libnvidia-ml.c
//   LD_LIBRARY_PATH=DIR NVML_STANDIN=DIR dispatch ...
//
// Every call reads $NVML_STANDIN/$SLURMD_NODENAME, or $NVML_STANDIN/default if there is no such file,
// so a test can break one node's GPU while a job runs. Without either there are two healthy GPUs.
// Each line is one setting, and a later line overrides an earlier one:
//
//   gpus 4                          init 9 (what nvmlInit returns)
//   hang nvmlDeviceGetPowerUsage    crash nvmlDeviceGetPowerUsage
//   hang nvmlDeviceGetPowerUsage 0 (lets a hanging call return)
//   0 lost 1     0 denied 1     0 ecc 3     0 remap-failed 1     0 remap-pending 1
//   0 recovery 1     0 used 4096 (MiB)     0 mig 2 (devices)     0 xid 79
//
// An xid line is delivered once, if it is added after the process has registered for events.
// GPU 0 is GPU-NODE-0, and its MIG devices are MIG-NODE-0-0 and so on; NODE is "local" outside Slurm.
// With -DOLD_DRIVER the library has no nvmlDeviceGetFieldValues and no nvmlDeviceGetRemappedRows.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { SUCCESS, INVALID = 2, NOT_SUPPORTED, NO_PERMISSION, NOT_FOUND = 6, TIMEOUT = 10, LOST = 15 };
enum { MAX_GPUS = 16, MAX_MIGS = 7 };

// A handle's mig is 0 for a whole GPU, and counts from 1.
typedef struct { int gpu, mig, registered; } device;
static device devices[MAX_GPUS][MAX_MIGS + 1];
static int xids_seen;

static const char *node(void) {
	const char *name = getenv("SLURMD_NODENAME");
	return name && *name ? name : "local";
}

static FILE *control(void) {
	const char *folder = getenv("NVML_STANDIN"), *names[] = {node(), "default"};
	FILE *file = NULL;
	for (int i = 0; folder && !file && i < 2; i++) {
		char path[4096];
		snprintf(path, sizeof path, "%s/%s", folder, names[i]);
		file = fopen(path, "r");
	}
	return file ? file : fopen("/dev/null", "r");
}

// setting returns the number after key, 1 if the key stands alone, or fallback.
static long setting(const char *key, long fallback) {
	FILE *file = control();
	size_t n = strlen(key);
	for (char line[256]; fgets(line, sizeof line, file);)
		if (!strncmp(line, key, n) && strchr(" \n", line[n]))
			fallback = line[n] == ' ' ? atol(line + n) : 1;
	fclose(file);
	return fallback;
}

static long of(int gpu, const char *name, long fallback) {
	char key[64];
	snprintf(key, sizeof key, "%d %s", gpu, name);
	return setting(key, fallback);
}

static void enter(const char *function) {
	char key[128];
	snprintf(key, sizeof key, "hang %s", function);
	while (setting(key, 0))
		usleep(50000);
	snprintf(key, sizeof key, "crash %s", function);
	if (setting(key, 0))
		*(volatile int *)0 = 0;
}

#define ENTER(d) enter(__func__); if (of((d)->gpu, "lost", 0)) return LOST

static device *handle(int gpu, int mig) {
	devices[gpu][mig].gpu = gpu;
	devices[gpu][mig].mig = mig;
	return &devices[gpu][mig];
}

static void uuid_of(device *d, char *uuid, unsigned size) {
	if (d->mig)
		snprintf(uuid, size, "MIG-%s-%d-%d", node(), d->gpu, d->mig - 1);
	else
		snprintf(uuid, size, "GPU-%s-%d", node(), d->gpu);
}

// nth_xid returns whether there is an nth xid line, counting from 0.
static int nth_xid(int n, int *gpu, unsigned long long *xid) {
	FILE *file = control();
	for (char line[256]; n >= 0 && fgets(line, sizeof line, file);)
		if (strchr(line, '\n') && sscanf(line, "%d xid %llu", gpu, xid) == 2)
			n--;
	fclose(file);
	return n < 0;
}

int nvmlInit_v2(void) { enter(__func__); return setting("init", SUCCESS); }
int nvmlShutdown(void) { return SUCCESS; }
const char *nvmlErrorString(int code) { return code == LOST ? "GPU is lost" : code == 9 ? "Driver Not Loaded" : "Unknown Error"; }
int nvmlDeviceGetCount_v2(unsigned *count) { enter(__func__); *count = setting("gpus", 2); return SUCCESS; }

int nvmlDeviceGetHandleByIndex_v2(unsigned index, device **d) {
	if (index >= MAX_GPUS || index >= setting("gpus", 2)) return INVALID;
	if (of(index, "denied", 0)) return NO_PERMISSION;
	*d = handle(index, 0);
	ENTER(*d);
	return SUCCESS;
}

int nvmlDeviceGetHandleByUUID(const char *wanted, device **d) {
	for (int gpu = 0; gpu < setting("gpus", 2); gpu++) {
		ENTER(handle(gpu, 0));
		for (int mig = 0; mig <= of(gpu, "mig", 0); mig++) {
			char uuid[96];
			uuid_of(*d = handle(gpu, mig), uuid, sizeof uuid);
			if (!strcmp(uuid, wanted)) return SUCCESS;
		}
	}
	return NOT_FOUND;
}

int nvmlDeviceGetUUID(device *d, char *uuid, unsigned size) { ENTER(d); uuid_of(d, uuid, size); return SUCCESS; }
int nvmlDeviceGetName(device *d, char *name, unsigned size) { ENTER(d); snprintf(name, size, "Stand-in GPU"); return SUCCESS; }
int nvmlDeviceGetMaxMigDeviceCount(device *d, unsigned *count) { ENTER(d); *count = MAX_MIGS; return SUCCESS; }
int nvmlDeviceGetDeviceHandleFromMigDeviceHandle(device *d, device **parent) { *parent = handle(d->gpu, 0); return d->mig ? SUCCESS : INVALID; }
int nvmlDeviceGetGpuInstanceId(device *d, unsigned *id) { *id = d->mig; return d->mig ? SUCCESS : NOT_SUPPORTED; }

int nvmlDeviceGetMigDeviceHandleByIndex(device *d, unsigned slot, device **mig) {
	ENTER(d);
	if (slot >= of(d->gpu, "mig", 0)) return NOT_FOUND;
	*mig = handle(d->gpu, slot + 1);
	return SUCCESS;
}

int nvmlDeviceGetTotalEccErrors(device *d, int type, int counter, unsigned long long *count) {
	ENTER(d);
	// Any but the volatile count of uncorrected errors would be the wrong one to judge by.
	*count = type == 1 && counter == 0 ? of(d->gpu, "ecc", 0) : 0;
	return d->mig ? INVALID : SUCCESS;
}

int nvmlDeviceGetMemoryInfo(device *d, unsigned long long memory[3]) {
	ENTER(d);
	memory[0] = (d->mig ? 20ULL : 80ULL) << 30;
	memory[2] = (unsigned long long)of(d->gpu, "used", 512) << 20;
	memory[1] = memory[0] - memory[2];
	return SUCCESS;
}

int nvmlDeviceGetUtilizationRates(device *d, unsigned rates[2]) {
	ENTER(d);
	rates[0] = 90, rates[1] = 40;
	return of(d->gpu, "mig", 0) ? NOT_SUPPORTED : SUCCESS;
}

int nvmlDeviceGetPowerUsage(device *d, unsigned *milliwatts) { ENTER(d); *milliwatts = 250500; return SUCCESS; }
int nvmlDeviceGetTemperature(device *d, int sensor, unsigned *degrees) { ENTER(d); *degrees = 61; return sensor ? INVALID : SUCCESS; }

#ifndef OLD_DRIVER
int nvmlDeviceGetRemappedRows(device *d, unsigned *corrected, unsigned *uncorrected, unsigned *pending, unsigned *failed) {
	ENTER(d);
	*corrected = *uncorrected = 0, *pending = of(d->gpu, "remap-pending", 0), *failed = of(d->gpu, "remap-failed", 0);
	return of(d->gpu, "mig", 0) ? NOT_SUPPORTED : SUCCESS;
}

typedef struct { unsigned id, scope; long long time, latency; unsigned type, status, value, rest; } field;

int nvmlDeviceGetFieldValues(device *d, int count, field *fields) {
	ENTER(d);
	for (int i = 0; i < count; i++)
		fields[i].type = 1, fields[i].status = fields[i].id == 230 ? SUCCESS : NOT_SUPPORTED, fields[i].value = of(d->gpu, "recovery", 0);
	return SUCCESS;
}
#endif

int nvmlEventSetCreate(void **set) {
	int gpu;
	unsigned long long xid;
	while (nth_xid(xids_seen, &gpu, &xid))
		xids_seen++;
	*set = &xids_seen;
	return SUCCESS;
}

int nvmlDeviceRegisterEvents(device *d, unsigned long long types, void *set) {
	ENTER(d);
	d->registered = (types & 8) && set;
	return d->mig ? INVALID : SUCCESS;
}

typedef struct { device *device; unsigned long long type, data; unsigned gpu_instance, compute_instance; } event;

int nvmlEventSetWait_v2(void *set, event *e, unsigned milliseconds) {
	enter(__func__);
	int gpu;
	unsigned long long xid;
	while (set && nth_xid(xids_seen, &gpu, &xid)) {
		xids_seen++;
		if (devices[gpu][0].registered) {
			*e = (event){handle(gpu, 0), 8, xid, 0xFFFFFFFF, 0xFFFFFFFF};
			return SUCCESS;
		}
	}
	usleep(milliseconds * 1000);
	return TIMEOUT;
}
