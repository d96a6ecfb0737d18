package kubemodel

import "testing"

func TestParseManifestFindsEveryObject(t *testing.T) {
	documents, err := parseManifest([]byte("---\n# nothing\n---\n{apiVersion: v1, kind: Namespace, metadata: {name: a}}\n---\n---\napiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: b\n"))
	if err != nil || len(documents) != 2 || documents[0].Kind != "Namespace" || documents[1].Kind != "ConfigMap" {
		t.Errorf("got %+v, %v", documents, err)
	}
}
