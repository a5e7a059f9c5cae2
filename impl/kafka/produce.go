package kafka

import (
	"context"
	"errors"
	"sync"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
)

// A producer is a client that only produces. It keeps a topic's id and limit for
// as long as it lives, so when either changes another takes its place. To purge
// the topic instead would start its sequence numbers again under the same
// producer id, and the server would confirm and drop new records as repeats.
type producer struct {
	client *kgo.Client
	calls  sync.WaitGroup
	close  func()
}

// useProducer returns the present producer, with one more call counted.
func (d *driver) useProducer() (*producer, error) {
	d.producing.Lock()
	defer d.producing.Unlock()
	if d.producer == nil {
		client, err := d.newClient(kgo.ProducerBatchMaxBytesFn(d.batchLimit))
		if err != nil {
			return nil, err
		}
		closeOnce := sync.OnceFunc(client.Close)
		forget := context.AfterFunc(d.life, closeOnce)
		d.producer = &producer{client: client, close: func() { forget(); closeOnce() }}
	}
	d.producer.calls.Add(1)
	return d.producer, nil
}

// retireProducer lets the present producer finish its calls, and gives it no more.
func (d *driver) retireProducer() {
	d.producing.Lock()
	defer d.producing.Unlock()
	if p := d.producer; p != nil {
		d.producer = nil
		go func() {
			p.calls.Wait()
			p.close()
		}()
	}
}

// produce returns once the records, all of one topic, are stored, however long
// that takes. Were a record given up, the client would fail all that it holds for
// the partition, and might go on with the later records of another call.
func (d *driver) produce(ctx context.Context, records ...*kgo.Record) error {
	var size int64
	for _, r := range records {
		size += int64(wireSize(r)) + recordCost
	}
	size = min(size, maxBuffered)
	if err := d.buffer.Acquire(ctx, size); err != nil {
		return err
	}
	defer d.buffer.Release(size)
	p, err := d.useProducer()
	if err != nil {
		return err
	}
	defer p.calls.Done()
	err = p.client.ProduceSync(d.life, records...).FirstErr()
	if gone(err) || errors.Is(err, kerr.MessageTooLarge) || errors.Is(err, kerr.RecordListTooLarge) {
		d.forget(records[0].Topic) // someone has deleted or changed it
	}
	return err
}
