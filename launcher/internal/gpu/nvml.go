//go:build cgo && linux

package gpu

// #cgo LDFLAGS: -ldl
import "C" // for nvml_symbols.c

import (
	"encoding/binary"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/NVIDIA/go-nvml/pkg/nvml"
)

//go:generate sh -c "sh nvml_symbols.sh > nvml_symbols.h"

func newDriver(ids []string) (read driver, interval time.Duration) {
	l := &library{api: nvml.New(), ids: ids, control: controlDevice, module: moduleVersion}
	return func(func()) reading { return l.read() }, 5 * time.Second
}

const (
	// controlDevice exists on a machine whose driver has run.
	controlDevice = "/dev/nvidiactl"
	// moduleVersion exists while the kernel has the driver loaded.
	moduleVersion = "/proc/driver/nvidia/version"
)

// A library reads the allocated devices through NVML.
type library struct {
	api     nvml.Interface
	ids     []string
	control string
	module  string
	handles []handle // nil until opened
	events  nvml.EventSet
}

// wholeGPU is the instance of an event that is not confined to one MIG device.
const wholeGPU = 0xFFFFFFFF

// A handle is an allocated device. For a whole GPU, own and gpu are the same.
type handle struct {
	identity device
	own, gpu nvml.Device // nil if it is missing or lost
	instance uint32
}

func (l *library) read() reading {
	if l.handles == nil {
		if r := l.open(); r.troubled() {
			return r
		}
	}
	var r reading
	for _, h := range l.handles {
		r.Devices = append(r.Devices, h.read())
	}
	// The bound keeps a storm of events from looking like a hang.
	for n := 0; l.events != nil && n < 256; n++ {
		event, ret := l.events.Wait(1)
		if ret != nvml.SUCCESS {
			break
		}
		for i, h := range l.handles {
			ours := h.instance == wholeGPU || event.GpuInstanceId == wholeGPU || event.GpuInstanceId == h.instance
			if event.EventType == nvml.EventTypeXidCriticalError && h.gpu != nil && event.Device == h.gpu && ours &&
				!slices.Contains(r.Devices[i].Xids, event.EventData) {
				r.Devices[i].Xids = append(r.Devices[i].Xids, event.EventData)
			}
		}
	}
	return r
}

func (l *library) open() reading {
	switch ret := l.api.Init(); ret {
	case nvml.SUCCESS:
	case nvml.ERROR_LIBRARY_NOT_FOUND:
		return reading{Absent: "NVML (libnvidia-ml.so.1) cannot be loaded"}
	case nvml.ERROR_GPU_IS_LOST, nvml.ERROR_RESET_REQUIRED, nvml.ERROR_IRQ_ISSUE, nvml.ERROR_INSUFFICIENT_POWER:
		return reading{Failure: fmt.Sprintf("the GPU driver cannot start (NVML: %v)", ret)}
	case nvml.ERROR_DRIVER_NOT_LOADED, nvml.ERROR_UNKNOWN:
		if ret == nvml.ERROR_DRIVER_NOT_LOADED && exists(l.module) {
			return reading{Absent: "NVML finds no driver although one is loaded; libnvidia-ml.so.1 may be the CUDA toolkit's stub"}
		}
		// A machine that merely has the library answers the same.
		if exists(l.control) && len(l.ids) > 0 {
			return reading{Failure: fmt.Sprintf("the GPU driver cannot start (NVML: %v)", ret)}
		}
		fallthrough
	default:
		return reading{Absent: fmt.Sprintf("NVML cannot start (%v)", ret)}
	}
	count, ret := l.api.DeviceGetCount()
	if ret != nvml.SUCCESS {
		return reading{Absent: fmt.Sprintf("NVML cannot count the GPUs (%v)", ret)}
	}
	var gpus []handle
	var uuids []string
	for i := range count {
		gpu, ret := l.api.DeviceGetHandleByIndex(i)
		if ret == nvml.ERROR_NO_PERMISSION {
			continue // another job's, and CUDA does not count it either
		}
		h := handle{instance: wholeGPU, identity: device{Lost: fmt.Sprintf("cannot be opened (NVML: %v)", ret)}}
		if ret == nvml.SUCCESS {
			h = identify(gpu, gpu)
		}
		gpus, uuids = append(gpus, h), append(uuids, h.identity.Sample.UUID)
	}
	if len(l.ids) == 0 {
		for i := range gpus {
			l.ids = append(l.ids, strconv.Itoa(i))
		}
	}
	if len(l.ids) == 0 {
		return reading{Absent: "NVML shows no GPU"}
	}
	for i, place := range pick(l.ids, uuids) {
		h, found := handle{identity: device{Missing: true}}, false
		if isMIG(l.ids[i]) {
			if mig, ok := l.findMIG(l.ids[i], gpus); ok {
				h, found = mig, true
			}
		}
		if !found && place >= 0 {
			h = gpus[place]
			if isMIG(l.ids[i]) {
				h.identity.Parent = h.identity.Sample.UUID
			}
		}
		h.identity.ID = l.ids[i]
		l.handles = append(l.handles, h)
	}
	l.subscribe()
	return reading{}
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

func identify(own, gpu nvml.Device) handle {
	h := handle{own: own, gpu: gpu, instance: wholeGPU}
	h.identity.Sample.UUID, _ = own.GetUUID()
	h.identity.Sample.Name, _ = own.GetName()
	return h
}

func (l *library) findMIG(id string, gpus []handle) (handle, bool) {
	var gpu nvml.Device
	own, ret := l.api.DeviceGetHandleByUUID(id)
	if ret == nvml.SUCCESS {
		gpu, ret = own.GetDeviceHandleFromMigDeviceHandle()
	}
	// Asking by UUID also fails when another job's GPU is lost.
	for i := 0; ret != nvml.SUCCESS && i < len(gpus); i++ {
		if gpu = gpus[i].gpu; gpu != nil {
			own, ret = searchMIG(gpu, id)
		}
	}
	if ret != nvml.SUCCESS {
		return handle{}, false
	}
	h := identify(own, gpu)
	h.identity.Sample.UUID = id
	h.identity.Parent, _ = gpu.GetUUID()
	if instance, ret := own.GetGpuInstanceId(); ret == nvml.SUCCESS {
		h.instance = uint32(instance)
	}
	return h, true
}

func searchMIG(gpu nvml.Device, id string) (nvml.Device, nvml.Return) {
	slots, _ := gpu.GetMaxMigDeviceCount()
	for slot := range slots {
		if own, ret := gpu.GetMigDeviceHandleByIndex(slot); ret == nvml.SUCCESS {
			if uuid, _ := own.GetUUID(); strings.HasPrefix(uuid, id) {
				return own, nvml.SUCCESS
			}
		}
	}
	return nil, nvml.ERROR_NOT_FOUND
}

// subscribe asks for Xid events. Those from before now are never delivered.
func (l *library) subscribe() {
	events, ret := l.api.EventSetCreate()
	if ret != nvml.SUCCESS {
		return
	}
	asked := map[nvml.Device]bool{nil: true}
	for _, h := range l.handles {
		if !asked[h.gpu] && h.gpu.RegisterEvents(nvml.EventTypeXidCriticalError, events) == nvml.SUCCESS {
			l.events = events
		}
		asked[h.gpu] = true
	}
}

func (h handle) read() device {
	d := h.identity
	if h.gpu == nil {
		return d
	}
	// Any other error, such as "not supported", only means that the value is unknown.
	ok := func(ret nvml.Return) bool {
		switch ret {
		case nvml.ERROR_GPU_IS_LOST:
			d.Lost = isLost
		case nvml.ERROR_RESET_REQUIRED:
			d.Lost = needsReset
		}
		return ret == nvml.SUCCESS
	}
	if _, _, pending, failed, ret := h.gpu.GetRemappedRows(); ok(ret) {
		d.RemapPending, d.RemapFailed = pending, failed
	}
	if count, ret := h.gpu.GetTotalEccErrors(nvml.MEMORY_ERROR_TYPE_UNCORRECTED, nvml.VOLATILE_ECC); ok(ret) {
		d.ECC = &count
	}
	fields := []nvml.FieldValue{{FieldId: nvml.FI_DEV_GET_GPU_RECOVERY_ACTION}}
	if ok(h.gpu.GetFieldValues(fields)) && ok(nvml.Return(fields[0].NvmlReturn)) {
		d.Recovery = recoveryAction(binary.NativeEndian.Uint32(fields[0].Value[:]))
	}
	if memory, ret := h.own.GetMemoryInfo(); ok(ret) {
		d.Sample.MemoryTotal, d.Sample.Memory = int64(memory.Total), new(float64(memory.Used))
	}
	if rates, ret := h.own.GetUtilizationRates(); ok(ret) {
		d.Sample.Utilization = new(float64(rates.Gpu))
	}
	if milliwatts, ret := h.gpu.GetPowerUsage(); ok(ret) {
		d.Sample.Power = new(float64(milliwatts) / 1000)
	}
	if degrees, ret := h.gpu.GetTemperature(nvml.TEMPERATURE_GPU); ok(ret) {
		d.Sample.Temperature = new(float64(degrees))
	}
	return d
}

func recoveryAction(code uint32) string {
	names := []string{"", "reset the GPU", "reboot the node", "drain peer-to-peer traffic", "drain and reset the GPU",
		"recover the IMEX domain", "reset the bus", "reboot the system"}
	if int(code) < len(names) {
		return names[code]
	}
	return "action " + strconv.Itoa(int(code))
}
