//go:build cgo && linux

package gpu

import (
	"testing"

	"github.com/NVIDIA/go-nvml/pkg/nvml"
	"github.com/NVIDIA/go-nvml/pkg/nvml/mock"
	"github.com/google/go-cmp/cmp"
)

// mockGPU answers every question about its state with ret, and with alarming values.
func mockGPU(uuid string, ret nvml.Return) *mock.Device {
	return &mock.Device{
		GetUUIDFunc:           func() (string, nvml.Return) { return uuid, nvml.SUCCESS },
		GetNameFunc:           func() (string, nvml.Return) { return "", ret },
		RegisterEventsFunc:    func(uint64, nvml.EventSet) nvml.Return { return ret },
		GetRemappedRowsFunc:   func() (int, int, bool, bool, nvml.Return) { return 1, 1, true, true, ret },
		GetTotalEccErrorsFunc: func(nvml.MemoryErrorType, nvml.EccCounterType) (uint64, nvml.Return) { return 9, ret },
		GetFieldValuesFunc: func(fields []nvml.FieldValue) nvml.Return {
			fields[0].NvmlReturn, fields[0].Value[0] = uint32(ret), 1
			return nvml.SUCCESS
		},
		GetMemoryInfoFunc:       func() (nvml.Memory, nvml.Return) { return nvml.Memory{Used: 1}, ret },
		GetUtilizationRatesFunc: func() (nvml.Utilization, nvml.Return) { return nvml.Utilization{}, ret },
		GetPowerUsageFunc:       func() (uint32, nvml.Return) { return 0, ret },
		GetTemperatureFunc:      func(nvml.TemperatureSensors) (uint32, nvml.Return) { return 0, ret },
	}
}

func mockNVML(gpu nvml.Device, events ...nvml.EventData) *mock.Interface {
	set := &mock.EventSet{WaitFunc: func(uint32) (event nvml.EventData, _ nvml.Return) {
		if len(events) == 0 {
			return event, nvml.ERROR_TIMEOUT
		}
		event, events = events[0], events[1:]
		return event, nvml.SUCCESS
	}}
	return &mock.Interface{
		InitFunc:                   func() nvml.Return { return nvml.SUCCESS },
		DeviceGetCountFunc:         func() (int, nvml.Return) { return 1, nvml.SUCCESS },
		DeviceGetHandleByIndexFunc: func(int) (nvml.Device, nvml.Return) { return gpu, nvml.SUCCESS },
		EventSetCreateFunc:         func() (nvml.EventSet, nvml.Return) { return set, nvml.SUCCESS },
	}
}

func TestOnlyTwoErrorsMeanABadGPU(t *testing.T) {
	for ret, lost := range map[nvml.Return]string{
		nvml.ERROR_NOT_SUPPORTED: "", nvml.ERROR_NO_PERMISSION: "", nvml.ERROR_FUNCTION_NOT_FOUND: "",
		nvml.ERROR_INVALID_ARGUMENT: "", nvml.ERROR_UNKNOWN: "",
		nvml.ERROR_GPU_IS_LOST: isLost, nvml.ERROR_RESET_REQUIRED: needsReset,
	} {
		want := device{ID: "0", Lost: lost}
		want.Sample.UUID = "GPU-a"
		got := (&library{api: mockNVML(mockGPU("GPU-a", ret)), ids: []string{"0"}}).read()
		if diff := cmp.Diff(reading{Devices: []device{want}}, got); diff != "" {
			t.Errorf("%v: %s", ret, diff)
		}
	}
}

func TestInitErrors(t *testing.T) {
	for ret, fault := range map[nvml.Return]bool{
		nvml.ERROR_LIBRARY_NOT_FOUND: false, nvml.ERROR_DRIVER_NOT_LOADED: false, nvml.ERROR_LIB_RM_VERSION_MISMATCH: false,
		nvml.ERROR_GPU_IS_LOST: true,
	} {
		// Any further call would panic.
		r := (&library{api: &mock.Interface{InitFunc: func() nvml.Return { return ret }}}).read()
		if (r.Failure != "") != fault || (r.Absent != "") == fault {
			t.Errorf("%v: got %+v", ret, r)
		}
	}
}

func TestMIGHearsOnlyItsOwnAndTheParentsXids(t *testing.T) {
	parent, mig := mockGPU("GPU-a", nvml.SUCCESS), mockGPU("MIG-b", nvml.ERROR_NOT_SUPPORTED)
	mig.GetDeviceHandleFromMigDeviceHandleFunc = func() (nvml.Device, nvml.Return) { return parent, nvml.SUCCESS }
	mig.GetGpuInstanceIdFunc = func() (int, nvml.Return) { return 3, nvml.SUCCESS }
	xid := func(number uint64, instance uint32) nvml.EventData {
		return nvml.EventData{Device: parent, EventType: nvml.EventTypeXidCriticalError, EventData: number, GpuInstanceId: instance}
	}
	api := mockNVML(parent, xid(48, 2), xid(31, 3), xid(31, 3), xid(79, wholeGPU))
	api.DeviceGetHandleByUUIDFunc = func(string) (nvml.Device, nvml.Return) { return mig, nvml.SUCCESS }
	d := (&library{api: api, ids: []string{"MIG-b"}}).read().Devices[0]
	if diff := cmp.Diff([]any{[]uint64{31, 79}, "GPU-a", true, "reset the GPU"}, []any{d.Xids, d.Parent, d.RemapFailed, d.Recovery}); diff != "" {
		t.Error(diff)
	}
}

func TestADeadDriverIsAFaultOnlyWhereThereWasOne(t *testing.T) {
	there, one := t.TempDir(), []string{"0"}
	for _, test := range []struct {
		ret     nvml.Return
		control string
		ids     []string
		fault   bool
	}{
		{nvml.ERROR_DRIVER_NOT_LOADED, there, one, true}, {nvml.ERROR_UNKNOWN, there, one, true},
		{nvml.ERROR_DRIVER_NOT_LOADED, there + "/none", one, false}, {nvml.ERROR_UNKNOWN, there, nil, false},
		{nvml.ERROR_LIB_RM_VERSION_MISMATCH, there, one, false},
	} {
		r := (&library{api: &mock.Interface{InitFunc: func() nvml.Return { return test.ret }}, control: test.control, ids: test.ids}).read()
		if (r.Failure != "") != test.fault || (r.Absent != "") == test.fault {
			t.Errorf("%+v: got %+v", test, r)
		}
	}
}

func TestAStubLibraryIsNotADeadDriver(t *testing.T) {
	there := t.TempDir()
	stub := &mock.Interface{InitFunc: func() nvml.Return { return nvml.ERROR_DRIVER_NOT_LOADED }}
	if r := (&library{api: stub, control: there, module: there, ids: []string{"0"}}).read(); r.Failure != "" || r.Absent == "" {
		t.Errorf("got %+v", r)
	}
}
