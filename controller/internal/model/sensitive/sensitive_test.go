package sensitive

import (
	"fmt"
	"reflect"
	"strings"
	"testing"

	"go.yaml.in/yaml/v4"
)

func parse(t *testing.T, text string) (tree map[string]any) {
	t.Helper()
	if err := yaml.Unmarshal([]byte(text), &tree); err != nil {
		t.Fatal(err)
	}
	return tree
}

func TestHidesSecretsAndKnowsWhereItDid(t *testing.T) {
	for _, text := range []string{
		"DB_PASS: hush", "adminPass: hush", "DBPass: hush", "password2: hush", "PGPASSWORD: hush", "encryptionKey: hush", "SECRET_KEY_BASE: hush",
		"DB_PASSWORD_PROD: hush", "apiKeys: [hush]", "passwords: [hush]", "tokens: {a: hush}", "secrets: {db: hush}", "secrets: {url: hush}",
		"credentials: {key: hush}", "secrets: [{name: a, value: hush}]", "env: [{name: X_PASSWORD, value: hush}]", "{kind: Secret, data: {name: hush}}",
		"url: postgres://u:hush@db/x", "url: redis://:hush@db", "args: [--password=hush, --token, hush]", "cmd: run --token hush",
		"hdr: 'Authorization: Bearer hush'", "hdr: Bearer hush", "cfg: password = hush", `cfg: '{"db_pass":"hush"}'`, "dsn: host=db password=hush",
		`cfg: "secrets:\n  db: hush\n"`, `cfg: "password: |\n  hush"`, `cfg: "- name: A_PASS\n  value: hush"`, `cfg: "- name: A_PASS\n  value: |\n    hush"`,
		`pem: "a\n-----BEGIN RSA PRIVATE KEY-----\nhush\n-----END RSA PRIVATE KEY-----\n"`,
	} {
		tree := parse(t, text)
		hidden := Hide(tree)
		if strings.Contains(fmt.Sprint(hidden), "hush") || !reflect.DeepEqual(Hide(hidden), hidden) || len(Find(hidden)) != len(Find(tree)) {
			t.Errorf("%s became %v, and then %v", text, hidden, Hide(hidden))
		}
		for _, found := range Find(tree) {
			if !StandsIn(found.Shown) {
				t.Errorf("%q could be installed", found.Shown)
			}
		}
	}
}

func TestLeavesReferencesAndOrdinaryValues(t *testing.T) {
	for _, text := range []string{
		"secretName: a", "existingSecret: a", "existingSecretPasswordKey: a", "topologyKey: a", "tolerations: [{key: a, value: b}]", "publicKey: a",
		"env: [{name: X_PASSWORD, valueFrom: {secretKeyRef: {name: a, key: b}}}]", "password: {secretKeyRef: {name: a, key: b}}",
		"secret: {secretName: a, defaultMode: 256, items: [{key: a, path: b}]}", "imagePullSecrets: [a]", "envFromSecret: a", "ssh_keys: [a]",
		"secrets: {enabled: true}", "password: ''", "passwordFile: /a", "bypass: a", "tokenUrl: https://a:8443/b", "args: [--token-file, /a]",
		"image: ghcr.io/a/kube-secrets:v1", "external-secrets: {replicas: 2}", "note: the basic configuration", "replace: 'card [redacted]'",
	} {
		if found := Find(parse(t, text)); len(found) > 0 {
			t.Errorf("%s: found %v", text, found)
		}
	}
}

func TestOrdinaryWordsStayInLogs(t *testing.T) {
	var telling []string
	for _, found := range Find(parse(t, `{DB_PASS: postgres, credentials: {region: eu-central-1, user: production}, url: "pg://u:s3cr3t-pw@db/x"}`)) {
		telling = append(telling, found.Telling...)
	}
	if fmt.Sprint(telling) != "[s3cr3t-pw]" {
		t.Errorf("logs would lose %q", telling)
	}
	if got := InLog("credentials: unavailable for objectKey=kube-system/coredns, DB_PASS=s3cr3t-pw"); got != "credentials: unavailable for objectKey=kube-system/coredns, DB_PASS="+Hidden {
		t.Errorf("got %s", got)
	}
}
