// Package charts is a Helm repository of small charts under the names and
// versions of hkctl's add-ons. They take the real charts' values for replicas,
// scheduling, images, variables and Services, and run busybox.
package charts

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"embed"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"time"

	"github.com/hkctl/hkctl/controller/pins"
)

// Each chart is one file: its values, a separator, and its template.
//
//go:embed source
var source embed.FS

const separator = "# template\n"

// Example is a chart that is no add-on, to stand for one of the user's own.
const (
	Example        = "example"
	ExampleVersion = "1.0.0"
)

// metadata is Chart.yaml, and with its last two fields an entry of the index.
type metadata struct {
	APIVersion  string   `json:"apiVersion"`
	Name        string   `json:"name"`
	Version     string   `json:"version"`
	KubeVersion string   `json:"kubeVersion,omitzero"`
	Digest      string   `json:"digest,omitzero"`
	URLs        []string `json:"urls,omitzero"`
}

type index struct {
	APIVersion string                `json:"apiVersion"`
	Entries    map[string][]metadata `json:"entries"`
}

// Handler serves the repository at its root, with relative links.
func Handler() (http.Handler, error) { return repository() }

// repository is packed once, since tests start labs by the thousand.
var repository = sync.OnceValues(newRepository)

func newRepository() (http.Handler, error) {
	mux := http.NewServeMux()
	serve := func(name string, content []byte) {
		mux.HandleFunc("GET /"+name, func(w http.ResponseWriter, r *http.Request) {
			http.ServeContent(w, r, name, time.Time{}, bytes.NewReader(content))
		})
	}
	all := index{APIVersion: "v1", Entries: map[string][]metadata{}}
	served := append(pins.Charts(), pins.Chart{Name: Example, Version: ExampleVersion})
	for _, pin := range pins.Charts() {
		if pin.Addon == "calico" {
			served = append(served, pins.Chart{Name: pins.CalicoKinds, Version: pin.Version})
		}
	}
	for _, pin := range served {
		chart := metadata{APIVersion: "v2", Name: pin.Name, Version: pin.Version}
		if pin.Kubernetes.RefusesNewer {
			chart.KubeVersion = fmt.Sprintf("< 1.%d.0-0", pin.Kubernetes.To+1)
		}
		archive, err := pack(chart)
		if err != nil {
			return nil, fmt.Errorf("pack the lab's chart %s: %w", pin.Name, err)
		}
		file := pin.Name + "-" + pin.Version + ".tgz"
		chart.Digest, chart.URLs = fmt.Sprintf("%x", sha256.Sum256(archive)), []string{file}
		all.Entries[pin.Name] = append(all.Entries[pin.Name], chart)
		serve(file, archive)
	}
	for _, kind := range pins.GatewayKinds() {
		serve(pins.GatewayKindsFolder+"/"+kind.File(), gatewayKind(kind.Resource))
	}
	data, err := json.Marshal(all) // JSON is YAML.
	serve("index.yaml", data)
	return mux, err
}

func pack(chart metadata) ([]byte, error) {
	text, textErr := source.ReadFile("source/" + chart.Name + ".tpl")
	helpers, helpersErr := source.ReadFile("source/helpers.tpl")
	description, err := json.Marshal(chart)
	if err := errors.Join(textErr, helpersErr, err); err != nil {
		return nil, err
	}
	values, template, _ := bytes.Cut(text, []byte(separator))

	var archive bytes.Buffer
	compressed := gzip.NewWriter(&archive)
	files := tar.NewWriter(compressed)
	add := func(name string, content []byte) error {
		if err := files.WriteHeader(&tar.Header{Name: chart.Name + "/" + name, Mode: 0o644, Size: int64(len(content))}); err != nil {
			return err
		}
		_, err := files.Write(content)
		return err
	}
	err = errors.Join(
		add("Chart.yaml", description), add("values.yaml", values),
		add("templates/_helpers.tpl", helpers), add("templates/objects.yaml", template),
		files.Close(), compressed.Close())
	return archive.Bytes(), err
}
