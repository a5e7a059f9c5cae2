package zoo

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"

	"github.com/ackward-dev/ackward/model"
	"github.com/ackward-dev/ackward/props"
)

// A slotStore saves the whole state to two files in turn, so that a torn write
// leaves the other. The mistake is to move on to the other file after a save that
// failed: the next one then overwrites the only good copy.
type slotStore struct {
	broken bool
	files  [2]model.File
	saved  slotImage
}

type slotImage struct {
	Generation int
	Records    []json.RawMessage
}

func (s *slotStore) write(image slotImage) error {
	body, err := json.Marshal(image)
	if err != nil {
		return err
	}
	file := s.files[image.Generation%2]
	if _, err := file.WriteAt(sealed(body), 0); err != nil {
		return err
	}
	return file.Sync()
}

func (s *slotStore) append(r record) error {
	encoded, err := json.Marshal(r)
	if err != nil {
		return err
	}
	next := slotImage{s.saved.Generation + 1, append(slices.Clip(s.saved.Records), encoded)}
	// Each try writes all of it again, so its sync can be trusted.
	for range 3 {
		if err = s.write(next); err == nil {
			break
		}
	}
	if err == nil {
		s.saved = next
	} else if s.broken {
		s.saved.Generation++
	}
	return err
}

func (s *slotStore) sync() error { return nil }

func openSlots(setup props.Setup, broken bool) (model.Broker, error) {
	q, s := newQueue(setup, design{logged: true}), &slotStore{broken: broken}
	for i := range s.files {
		file, err := setup.Disk.Open(fmt.Sprint("slot-", i))
		if errors.Is(err, fs.ErrNotExist) {
			file, err = setup.Disk.Create(fmt.Sprint("slot-", i))
		}
		if err != nil {
			return nil, err
		}
		data, err := io.ReadAll(io.NewSectionReader(file, 0, 1<<30))
		if err != nil {
			return nil, err
		}
		var image slotImage
		body, _, _ := bytes.Cut(data, []byte("\t"))
		if s.files[i] = file; bytes.HasPrefix(data, sealed(body)) && json.Unmarshal(body, &image) == nil && image.Generation > s.saved.Generation {
			s.saved = image
		}
	}
	for _, encoded := range s.saved.Records {
		var r record
		if err := json.Unmarshal(encoded, &r); err != nil {
			return nil, err
		}
		q.apply(r)
	}
	// What was read may have been in the page cache only.
	if err := errors.Join(s.write(s.saved), setup.Disk.SyncDir()); err != nil {
		return nil, err
	}
	q.log = s
	return q, nil
}
