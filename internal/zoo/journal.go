package zoo

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"

	"github.com/ackward-dev/ackward/model"
)

// A record is one change to a queue: a new line, an ack or a publish,
// which is for every line of its topic unless it names one.
type record struct {
	Line, Topic, Acked string          `json:",omitempty"`
	Messages           []model.Message `json:",omitempty"`
}

// A storage keeps the records of a queue.
type storage interface {
	append(record) error
	sync() error
}

// A journal is a file with a record on each line, and its checksum.
type journal struct {
	file        model.File
	flaw        flaw
	end, synced int64
	stopped     error
}

const journalName = "journal"

func sealed(body []byte) []byte {
	return fmt.Appendf(nil, "%s\t%08x\n", body, crc32.ChecksumIEEE(body))
}

func openJournal(d model.Disk, f flaw, apply func(record)) (*journal, error) {
	j, err := recoverJournal(d, journalName, f, apply)
	return j, errors.Join(err, d.SyncDir())
}

// recoverJournal opens or creates a journal, and leaves it to the caller to make its name durable.
func recoverJournal(d model.Disk, name string, f flaw, apply func(record)) (*journal, error) {
	file, err := d.Open(name)
	if errors.Is(err, fs.ErrNotExist) {
		file, err = d.Create(name)
	}
	if err != nil {
		return nil, err
	}
	data, err := io.ReadAll(io.NewSectionReader(file, 0, 1<<30))
	if err != nil {
		return nil, err
	}
	j := &journal{file: file, flaw: f}
	for line := range bytes.Lines(data) {
		var r record
		if body, _, _ := bytes.Cut(line, []byte("\t")); !bytes.Equal(line, sealed(body)) || json.Unmarshal(body, &r) != nil {
			break
		}
		apply(r)
		j.end += int64(len(line))
	}
	if f == appendsAfterTear {
		j.end = int64(len(data))
	} else if j.end < int64(len(data)) {
		err = file.Truncate(j.end)
	}
	if err == nil && j.end > 0 && f != trustsCacheAfterFailedSync {
		_, err = file.WriteAt(data[:j.end], 0)
	}
	if err == nil && f != recoversWithoutSync {
		err = file.Sync()
	}
	return j, err
}

func (j *journal) append(r record) error {
	if j.stopped != nil {
		return fmt.Errorf("%w: %w", model.ErrRefused, j.stopped)
	}
	line, err := json.Marshal(r)
	if err != nil {
		return err
	}
	line = sealed(line)
	if _, err := j.file.WriteAt(line, j.end); err != nil {
		return fmt.Errorf("%w: %w", model.ErrRefused, err)
	}
	j.end += int64(len(line))
	return nil
}

func (j *journal) sync() error {
	if j.stopped != nil {
		return j.stopped
	}
	if j.stopped = j.file.Sync(); j.stopped != nil && j.flaw == retriesSync {
		j.stopped = j.file.Sync()
	}
	return j.stopped
}
