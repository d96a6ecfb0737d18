package kubeclient

import (
	"fmt"
	"strings"
	"testing"

	"github.com/hkctl/hkctl/controller/kube"
)

func TestParseReadsFilesAsPeopleSaveThem(t *testing.T) {
	objects, err := parse([]byte("\ufeff---\r\n# only a comment\r\n---\r\napiVersion: apps/v1\r\nkind: Deployment\r\nmetadata:\r\n  name: web\r\n  annotations:\r\n---\r\n" +
		`{"apiVersion": "v1", "kind": "List", "items": [{"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "shop"}}]}`))
	var got []kube.Object
	for _, object := range objects {
		got = append(got, identify(object))
	}
	if err != nil || fmt.Sprint(got) != "[Namespace shop Deployment web]" {
		t.Errorf("got %v, %v", got, err)
	}
}

func TestParseNamesTheDocumentAndNotItsContent(t *testing.T) {
	for _, bad := range []string{"stringData: {password: hunter2}", "{apiVersion: v1, kind: Secret, stringData: {password: hunter2}}", "- hunter2"} {
		_, err := parse([]byte("{apiVersion: v1, kind: Namespace, metadata: {name: a}}\n---\n" + bad))
		if err == nil || !strings.HasPrefix(err.Error(), "document 2: ") || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: got %v", bad, err)
		}
	}
}
