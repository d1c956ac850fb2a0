// Package dynamotest starts the AWS emulators and makes Waypost's table in them.
// Neither emulator raises a conflict or shows half a transaction; dynamosim does.
package dynamotest

import (
	"bufio"
	"context"
	"crypto/rand"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os/exec"
	"regexp"
	"sync"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"
	"github.com/sivchari/kumo"

	"github.com/waypost/waypost/internal/reference"
)

// Kumo starts kumo in this process, and returns its URL. All of its servers share
// one state, so tests need unique names.
func Kumo(t testing.TB) string {
	server := kumo.NewServer()
	t.Cleanup(server.Close)
	return server.URL
}

// Moto starts moto, and returns the URL of a proxy that passes it one request at
// a time, since it loses updates otherwise.
func Moto(t testing.TB) string {
	t.Helper()
	command := exec.CommandContext(t.Context(), reference.Program(t, "moto_server"), "-H", "127.0.0.1", "-p", "0")
	log, err := command.StderrPipe()
	if err != nil {
		t.Fatal(err)
	}
	if err := command.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = command.Wait() }) // the context's end has killed it

	announcement := regexp.MustCompile(`http://(127\.0\.0\.1:\d+)`)
	var match []string
	for lines := bufio.NewScanner(log); match == nil; match = announcement.FindStringSubmatch(lines.Text()) {
		if !lines.Scan() {
			t.Fatal("moto_server ended without listening")
		}
	}
	go func() { _, _ = io.Copy(io.Discard, log) }()

	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: match[1]})
	var turn sync.Mutex
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		turn.Lock()
		defer turn.Unlock()
		// The turn lasts until moto is done, even if the caller has left.
		proxy.ServeHTTP(w, r.WithContext(t.Context()))
	}))
	t.Cleanup(server.Close)
	return server.URL
}

// Config points any AWS client at an emulator, with dummy credentials.
func Config(endpoint string) aws.Config {
	return aws.Config{Region: "us-east-1", BaseEndpoint: &endpoint, Credentials: credentials.NewStaticCredentialsProvider("test", "test", "")}
}

// Client returns a DynamoDB client for an emulator.
func Client(endpoint string) *dynamodb.Client { return dynamodb.NewFromConfig(Config(endpoint)) }

// Table makes a table with a fresh name, and returns the name.
func Table(t testing.TB, client *dynamodb.Client) string {
	t.Helper()
	name := "waypost-" + rand.Text()
	if err := CreateTable(t.Context(), client, name); err != nil {
		t.Fatal(err)
	}
	return name
}

// CreateTable makes a table in the shape that package dynamo expects.
func CreateTable(ctx context.Context, client *dynamodb.Client, name string) error {
	pk, sk := aws.String("pk"), aws.String("sk")
	_, err := client.CreateTable(ctx, &dynamodb.CreateTableInput{
		TableName:   &name,
		BillingMode: types.BillingModePayPerRequest,
		KeySchema:   []types.KeySchemaElement{{AttributeName: pk, KeyType: types.KeyTypeHash}, {AttributeName: sk, KeyType: types.KeyTypeRange}},
		AttributeDefinitions: []types.AttributeDefinition{
			{AttributeName: pk, AttributeType: types.ScalarAttributeTypeS},
			{AttributeName: sk, AttributeType: types.ScalarAttributeTypeS},
		},
		StreamSpecification: &types.StreamSpecification{StreamEnabled: aws.Bool(true), StreamViewType: types.StreamViewTypeKeysOnly},
	})
	if err != nil {
		return err
	}
	_, err = client.UpdateTimeToLive(ctx, &dynamodb.UpdateTimeToLiveInput{
		TableName:               &name,
		TimeToLiveSpecification: &types.TimeToLiveSpecification{AttributeName: aws.String("ttl"), Enabled: aws.Bool(true)},
	})
	return err
}
