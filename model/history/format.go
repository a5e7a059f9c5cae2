package history

import (
	"math/bits"
	"strings"

	"github.com/ackward-dev/ackward/model"
)

// A field is a member of a line.
type field uint8

// The first six hold text, in the order of textFields.
const (
	fieldID field = iota
	fieldKey
	fieldTopic
	fieldSub
	fieldBy
	fieldAfter
	fieldOrdered
	fieldEffects
	fieldGuarantees
	// This is not called "delay", which logs use for the wait before a retry.
	fieldDeliverAfter
)

var fieldNames = [...]string{"id", "key", "topic", "sub", "by", "after", "ordered", "effects", "guarantees", "deliver_after"}

func textFields(e *model.Event) [6]*string {
	return [...]*string{&e.ID, &e.Key, &e.Topic, &e.Sub, &e.By, &e.After}
}

var noteNames = [...]string{"text", "at", "fault", "kind"}

func noteFields(n *model.Note) [4]*string {
	return [...]*string{&n.Text, &n.At, &n.Fault, (*string)(&n.Kind)}
}

type fieldSet uint16

func (s fieldSet) has(f field) bool { return s&(1<<f) != 0 }

func (s fieldSet) first() field { return field(bits.TrailingZeros16(uint16(s))) }

// wants says what a field's value must be.
func (f field) wants() string {
	switch f {
	case fieldOrdered, fieldEffects:
		return "true or false"
	case fieldDeliverAfter:
		return `a duration with its unit, such as "250ms" or "1h30m"`
	case fieldGuarantees:
		var names []string
		for _, g := range guarantees {
			names = append(names, g.name)
		}
		return "a list drawn from " + strings.Join(names, ", ")
	default:
		return "a string or a number"
	}
}

const idAndSub = 1<<fieldID | 1<<fieldSub

// required has an entry for every op.
var required = [...]fieldSet{
	model.OpSubscribe: 1<<fieldSub | 1<<fieldTopic,
	model.OpPublish:   1<<fieldID | 1<<fieldTopic,
	model.OpConfirm:   1 << fieldID,
	model.OpRefuse:    1 << fieldID,
	model.OpDeliver:   idAndSub,
	model.OpEffect:    idAndSub,
	model.OpAck:       idAndSub,
	model.OpNack:      idAndSub,
	model.OpDead:      idAndSub,
	model.OpRevive:    idAndSub,
	model.OpCrash:     1 << fieldBy,
	model.OpAcked:     idAndSub,
	model.OpExpire:    idAndSub,
	model.OpFinding:   0,
}

type guarantee struct {
	name  string
	value model.Guarantees
}

var guarantees = [...]guarantee{
	{"survives-kill", model.SurvivesKill},
	{"survives-power-loss", model.SurvivesPowerLoss},
	{"acks-stick", model.AcksStick},
	{"ordered", model.Ordered},
	{"exclusive", model.Exclusive},
	{"stale-acks-refused", model.StaleAcksRefused},
	{"dedup", model.Dedup},
	{"dead-letters", model.DeadLetters},
	{"leases", model.Leases},
	{"reports-damage", model.ReportsDamage},
	{"keeps-headers", model.KeepsHeaders},
	{"delays", model.Delays},
	{"nacks-stick", model.NacksStick},
}
