package libexec

import (
	"bytes"
	"context"
	"os"
	"runtime"
	"slices"

	"github.com/ulikunitz/xz"
	"golang.org/x/sync/errgroup"
)

// partSize is how much of a program makes one xz stream. Parts are compressed at once, since one core does only about 4 MB a second.
const partSize = 8 << 20

// Compress returns a file as xz, the densest format that a stock image's Python reads. gzip would be a sixth larger.
func Compress(ctx context.Context, path string) ([]byte, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	parts := slices.Collect(slices.Chunk(data, partSize))
	var workers errgroup.Group
	workers.SetLimit(runtime.GOMAXPROCS(0))
	for i, part := range parts {
		workers.Go(func() (err error) {
			parts[i], err = compressPart(ctx, part)
			return err
		})
	}
	if err := workers.Wait(); err != nil {
		return nil, err
	}
	return slices.Concat(parts...), nil
}

func compressPart(ctx context.Context, part []byte) ([]byte, error) {
	const smallestDictionary, step = 4 << 10, 256 << 10
	var out bytes.Buffer
	writer, err := xz.WriterConfig{DictCap: max(len(part), smallestDictionary)}.NewWriter(&out)
	if err != nil {
		return nil, err
	}
	// In steps, so that an interrupt is not kept waiting.
	for piece := range slices.Chunk(part, step) {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		if _, err := writer.Write(piece); err != nil {
			return nil, err
		}
	}
	err = writer.Close()
	return out.Bytes(), err
}
