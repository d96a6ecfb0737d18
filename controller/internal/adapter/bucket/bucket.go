// Package bucket keeps a cluster's backups in an S3-compatible store.
package bucket

import (
	"context"
	"io"
	"net/http"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"

	"github.com/hkctl/hkctl/controller/internal/adapter/archive"
	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

const (
	callTimeout = 30 * time.Second
	// The library's ten tries would keep an operator waiting for a store that is down.
	maxTries = 3
	// partSize bounds the memory that an upload takes.
	partSize = 16 << 20
)

// Bucket is one cluster's folder in a bucket.
type Bucket struct {
	client       *minio.Client
	name, prefix string
	address      string
}

func prefixOf(cluster *spec.Cluster, clusterID string) string {
	// The ID keeps a later cluster of the same name from pruning these backups.
	return strings.TrimPrefix(path.Join("/", cluster.Backup.S3.Folder, cluster.Name+"-"+clusterID), "/") + "/"
}

// Address names the cluster's folder, or is "" if the cluster has no bucket.
func Address(cluster *spec.Cluster, clusterID string) string {
	if cluster.Backup.S3 == nil {
		return ""
	}
	return cluster.Backup.S3.Endpoint + "/" + cluster.Backup.S3.Bucket + "/" + prefixOf(cluster, clusterID)
}

// Of returns a cluster's folder, or nil if it has no bucket. It makes no request.
func Of(cluster *spec.Cluster, clusterID string, transport http.RoundTripper) (*Bucket, error) {
	settings := cluster.Backup.S3
	if settings == nil {
		return nil, nil
	}
	options := &minio.Options{
		Creds:  credentials.NewStaticV4(settings.AccessKey.Reveal(), settings.SecretKey.Reveal(), ""),
		Secure: !settings.Insecure, Region: settings.Region, Transport: transport, MaxRetries: maxTries,
	}
	if settings.PathStyle {
		options.BucketLookup = minio.BucketLookupPath
	}
	b := &Bucket{name: settings.Bucket, prefix: prefixOf(cluster, clusterID), address: Address(cluster, clusterID)}
	var err error
	b.client, err = minio.New(settings.Endpoint, options)
	return b, b.explain("use", err)
}

func (b *Bucket) key(name string) string { return b.prefix + name + archive.Extension }

func (b *Bucket) explain(doing string, err error) error {
	if err == nil {
		return nil
	}
	f := finding.BucketFailing.Newf("%s %s: %v", doing, b.address, err)
	if code := minio.ToErrorResponse(err).Code; code != "" {
		f.Evidence = []string{"the store answered " + code}
	}
	return finding.List{f}.Err()
}

// Put stores a backup.
func (b *Bucket) Put(ctx context.Context, name string, content io.Reader, size int64) error {
	// Every store checks Content-MD5, and not all understand the newer checksums.
	options := minio.PutObjectOptions{ContentType: "application/octet-stream", PartSize: partSize, SendContentMd5: true}
	_, err := b.client.PutObject(ctx, b.name, b.key(name), content, size, options)
	return b.explain("copy "+name+" to", err)
}

// Open returns a backup's archive, or nil if the bucket has none of that name.
func (b *Bucket) Open(ctx context.Context, name string) (io.ReadCloser, error) {
	// A look first, since the download itself may rightly take long.
	limited, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	_, err := b.client.StatObject(limited, b.name, b.key(name), minio.StatObjectOptions{})
	if minio.ToErrorResponse(err).Code == minio.NoSuchKey {
		return nil, nil
	}
	var content io.ReadCloser
	if err == nil {
		content, _, _, err = minio.Core{Client: b.client}.GetObject(ctx, b.name, b.key(name), minio.GetObjectOptions{})
	}
	return content, b.explain("read "+name+" from", err)
}

// List returns the backups, oldest first. It leaves out whatever else is in the folder.
func (b *Bucket) List(ctx context.Context) ([]*hkctlv1.Backup, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	var backups []*hkctlv1.Backup
	for object := range b.client.ListObjectsIter(ctx, b.name, minio.ListObjectsOptions{Prefix: b.prefix}) {
		if object.Err != nil {
			return nil, b.explain("list", object.Err)
		}
		name, isArchive := strings.CutSuffix(strings.TrimPrefix(object.Key, b.prefix), archive.Extension)
		if _, _, ok := archive.ParseName(name); ok && isArchive {
			backups = append(backups, &hkctlv1.Backup{Name: name, Size: object.Size, Bucket: b.address})
		}
	}
	slices.SortFunc(backups, func(x, y *hkctlv1.Backup) int { return strings.Compare(x.GetName(), y.GetName()) })
	return backups, b.explain("list", ctx.Err())
}

// Delete removes a backup. One that is not there is no error.
func (b *Bucket) Delete(ctx context.Context, name string) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	return b.explain("delete "+name+" from", b.client.RemoveObject(ctx, b.name, b.key(name), minio.RemoveObjectOptions{}))
}
