// The RabbitMQ provider for machines that cannot download the official plugin.
// It bridges the same Terraform provider, under the same tokens.
package main

import (
	"github.com/pulumi/pulumi-terraform-bridge/v3/pkg/tfbridge"
	"github.com/pulumi/pulumi-terraform-bridge/v3/pkg/tfbridge/tokens"
	shim "github.com/pulumi/pulumi-terraform-bridge/v3/pkg/tfshim/sdk-v2"
	"github.com/terraform-providers/terraform-provider-rabbitmq/rabbitmq"
)

const name, version = "rabbitmq", "3.3.8"

func main() {
	info := tfbridge.ProviderInfo{
		P:            shim.NewProvider(rabbitmq.Provider()),
		Name:         name,
		Version:      version,
		MetadataInfo: tfbridge.NewProviderMetadata([]byte("{}")),
		Resources:    map[string]*tfbridge.ResourceInfo{"rabbitmq_vhost": {Tok: "rabbitmq:index/vHost:VHost"}},
	}
	info.MustComputeTokens(tokens.SingleModule("rabbitmq_", "index", tokens.MakeStandard(name)))
	info.SetAutonaming(255, "-")
	tfbridge.Main(name, version, info, []byte(`{"name":"rabbitmq"}`))
}
