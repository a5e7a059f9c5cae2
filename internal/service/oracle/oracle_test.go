package oracle_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ackward-dev/ackward/internal/engine"
	"github.com/ackward-dev/ackward/internal/service/diagnose"
	"github.com/ackward-dev/ackward/internal/service/finding"
	"github.com/ackward-dev/ackward/internal/service/oracle"
	"github.com/ackward-dev/ackward/internal/service/servicetest"
	"github.com/ackward-dev/ackward/model"
)

// The lost ack has a1 handled again, later and after b1.
func TestARunIsJudgedByTheSerialOnes(t *testing.T) {
	for name, test := range map[string]struct {
		handle func(*[]string, model.Message)
		right  bool
	}{
		"a repeat": {servicetest.Append, false},
		"another order of the keys": {func(list *[]string, m model.Message) {
			*list = append(slices.DeleteFunc(*list, func(id string) bool { return id == m.ID }), m.ID)
		}, true},
		"a later time": {func(list *[]string, m model.Message) {
			*list = append(slices.DeleteFunc(*list, func(line string) bool { return strings.HasPrefix(line, m.ID) }), m.ID+time.Now().Format(" at 15h04m05"))
		}, true},
		"a repeat with a time": {func(list *[]string, m model.Message) { *list = append(*list, m.ID+time.Now().Format(" at 15h04m05")) }, false},
	} {
		t.Run(name, func(t *testing.T) {
			h, c := servicetest.Host(t, test.handle, "a1", "b1")
			o, err := oracle.New(h, c, servicetest.Start, nil)
			if err != nil {
				t.Fatal(err)
			}
			run := servicetest.Play(t, h, c, o.Setting, "ack-lost at worker/1 ack 1")
			v, err := o.Judge(run, engine.Plan{}, true, false)
			if err != nil || v.Doubt != "" || (v.Diff == nil) != test.right {
				t.Fatalf("%v, %+v", err, v)
			}
			if !test.right {
				if f := diagnose.Of(run, v); f.Cause != finding.AppliedTwice || f.ID != "a1" {
					t.Errorf("%+v", f)
				}
			}
		})
	}
}
