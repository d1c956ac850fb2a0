package target

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"sync"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/service/cloudformation"
	"github.com/aws/aws-sdk-go-v2/service/secretsmanager"
	"github.com/aws/aws-sdk-go-v2/service/sts"
	"github.com/go-json-experiment/json"

	"github.com/waypost/waypost/shared/aws/cloud"
	"github.com/waypost/waypost/shared/base/settings"
	"github.com/waypost/waypost/shared/core/deployment"
	"github.com/waypost/waypost/shared/features"
)

// The errors of opening a stack or a table.
var (
	ErrNoStack = errors.New("cannot read the AWS stack")
	ErrNoTable = errors.New("cannot read the table")
	ErrNoData  = errors.New("holds no Waypost data")
)

// Stack is a deployment on AWS, reached with the operator's own credentials.
type Stack struct {
	name     string
	aws      aws.Config
	services *features.Services

	mu  sync.Mutex
	who string
}

// OpenStack opens the deployment of a CloudFormation stack.
func OpenStack(ctx context.Context, env Env, name string) (*Stack, error) {
	stack, err := FindStack(ctx, env, name)
	if err != nil {
		return nil, err
	}
	if err := stack.Open(ctx); err != nil {
		return nil, err
	}
	return stack, nil
}

// FindStack is OpenStack for a stack whose table may be damaged or gone. It does
// not touch the table, until Open is called.
func FindStack(ctx context.Context, env Env, name string) (*Stack, error) {
	account, err := config.LoadDefaultConfig(ctx)
	if err != nil {
		return nil, fmt.Errorf("%w %s: %w", ErrNoStack, name, err)
	}
	described, err := cloudformation.NewFromConfig(account).DescribeStacks(ctx, &cloudformation.DescribeStacksInput{StackName: &name})
	if err != nil {
		return nil, fmt.Errorf("%w %s: %w", ErrNoStack, name, err)
	}
	outputs := map[string]string{}
	for _, stack := range described.Stacks {
		for _, output := range stack.Outputs {
			outputs[aws.ToString(output.OutputKey)] = aws.ToString(output.OutputValue)
		}
	}
	variables := map[string]string{}
	if err := json.Unmarshal([]byte(outputs[settings.ChosenOutput]), &variables); err != nil {
		return nil, fmt.Errorf("the AWS stack %s is not a Waypost deployment: it has no %s output", name, settings.ChosenOutput)
	}
	for _, d := range settings.Declarations() {
		if value := outputs[settings.OutputName(d.Name)]; value != "" {
			variables[d.Name] = value
		}
	}
	chosen, err := settingsOf(variables)
	if err != nil {
		return nil, err
	}
	return connect("the AWS stack "+name, env.process(chosen), account)
}

// OpenTable opens a restored table that no stack uses yet, and ends its unfinished sends.
// All else about the deployment is as chosen says, and its data learns moreHosts.
func OpenTable(ctx context.Context, env Env, chosen settings.Settings, table string, moreHosts []string) (*Stack, error) {
	account, err := config.LoadDefaultConfig(ctx)
	if err != nil {
		return nil, err
	}
	chosen.Table = table
	stack, err := connect("the table "+table, env.process(&chosen), account)
	if err != nil {
		return nil, err
	}
	format, err := stack.services.Store.Get(ctx, deployment.FormatKey)
	if err != nil {
		return nil, fmt.Errorf("%w %s: %w", ErrNoTable, table, err)
	}
	if !format.Found() {
		return nil, fmt.Errorf("the table %s %w", table, ErrNoData)
	}
	if err := stack.services.CheckFormat(ctx); err != nil {
		return nil, err
	}
	if err := stack.services.Store.Recover(ctx); err != nil {
		return nil, err
	}
	if err := migrate(ctx, stack.services, moreHosts); err != nil {
		return nil, err
	}
	return stack, nil
}

func connect(name string, process deployment.Process, account aws.Config) (*Stack, error) {
	services, err := features.NewServices(cloud.Connect(process, account), features.Runtime{})
	if err != nil {
		return nil, err
	}
	return &Stack{name: name, aws: account, services: services}, nil
}

// Open reads the table of a stack that FindStack has found.
func (s *Stack) Open(ctx context.Context) error {
	older, err := s.services.HasOlderFormat(ctx)
	if err != nil {
		return err
	}
	if older {
		return fmt.Errorf("%s %w", s, ErrOlderRelease)
	}
	if err := s.services.CheckFormat(ctx); err != nil {
		return err
	}
	return migrate(ctx, s.services, nil)
}

func (s *Stack) String() string { return s.name }

// Services implements Target.
func (s *Stack) Services() *features.Services { return s.services }

// Close implements Target. A stack holds nothing open.
func (s *Stack) Close() error { return nil }

// Who is "aws:" and the caller's ARN.
func (s *Stack) Who(ctx context.Context) (string, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.who != "" {
		return s.who, nil
	}
	caller, err := sts.NewFromConfig(s.aws).GetCallerIdentity(ctx, &sts.GetCallerIdentityInput{})
	if err != nil {
		return "", fmt.Errorf("asking AWS who you are, for the audit trail: %w", err)
	}
	s.who = "aws:" + aws.ToString(caller.Arn)
	return s.who, nil
}

// SetSecret implements Target.
func (s *Stack) SetSecret(ctx context.Context, name deployment.Secret, text string) error {
	id, err := cloud.SecretID(s.services.Settings, name)
	if err != nil {
		return err
	}
	_, err = secretsmanager.NewFromConfig(s.aws).PutSecretValue(ctx, &secretsmanager.PutSecretValueInput{SecretId: &id, SecretString: &text})
	return err
}

// RotateAdmission implements Target.
func (s *Stack) RotateAdmission(ctx context.Context) (string, error) {
	credential := rand.Text() + rand.Text()
	if err := s.SetSecret(ctx, deployment.AdmissionSecret, credential); err != nil {
		return "", err
	}
	return credential, nil
}
