package broker

import "encoding/binary"

// Reseal returns the content of a segment with the checksums of its frames made
// right, so that a fuzzer gets past them to the records.
func Reseal(name string, content []byte) []byte {
	id, _ := parseSegmentName(name)
	var out []byte
	for len(content) >= frameHeader && content[31] != 0 {
		length := min(binary.LittleEndian.Uint64(content), uint64(len(content)-frameHeader))
		frame := append(startFrame(nil), content[frameHeader:][:length]...)
		frame = finishFrame(frame, id.base, int64(len(out)), syncedBefore(content), content[24] == 1)
		out, content = append(out, frame...), content[min(len(frame), len(content)):]
	}
	return out
}
