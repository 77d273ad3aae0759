# The kubelet's credential providers for three clouds. Keep the one that you use, and put this file in a ConfigMap
# as config.yaml: see "Cloud registries" in docs/registries.md. None of this has been tested on a real cloud.
#
# Give the cloud identity to both ServiceAccounts, compatgate-webhook and compatgate-controller. Then restart
# their pods, which get the identity only when they are created.
apiVersion: kubelet.config.k8s.io/v1
kind: CredentialProviderConfig
providers:

# Amazon ECR. The program comes from kubernetes/cloud-provider-aws.
#
# The IAM role needs ecr:GetAuthorizationToken, ecr:GetDownloadUrlForLayer and ecr:BatchGetImage, which also covers
# listing referrers. Bind the role in one of two ways:
# - Create an EKS Pod Identity association for each ServiceAccount. This needs the eks-pod-identity-agent add-on, a
#   role that trusts pods.eks.amazonaws.com, and a provider that was built with a recent AWS SDK.
# - Set eks.amazonaws.com/role-arn in the chart's webhook.serviceAccountAnnotations and
#   controller.serviceAccountAnnotations.
#
# An ECR password lasts 12 hours, so a pull Secret works only if something rotates it.
- name: ecr-credential-provider
  apiVersion: credentialprovider.kubelet.k8s.io/v1
  matchImages: ["*.dkr.ecr.*.amazonaws.com"]
  defaultCacheDuration: 12h

# Google Artifact Registry. The program comes from kubernetes/cloud-provider-gcp, and takes its token from the
# metadata server.
#
# With Workload Identity Federation for GKE, grant roles/artifactregistry.reader to each ServiceAccount's principal:
#   principal://iam.googleapis.com/projects/PROJECT_NUMBER/locations/global/workloadIdentityPools/PROJECT_ID.svc.id.goog/subject/ns/compatgate-system/sa/NAME
# Leave out the provider's own Workload Identity settings. They need a workload's token, which compatgate never passes.
#
# To do without a provider, use the key of a service account that has that role, and set
# registries.credentials.secrets to [gar]:
#   kubectl -n compatgate-system create secret docker-registry gar --docker-server=europe-docker.pkg.dev \
#     --docker-username=_json_key --docker-password="$(cat key.json)"
- name: auth-provider-gcp
  apiVersion: credentialprovider.kubelet.k8s.io/v1
  matchImages: ["*.pkg.dev", gcr.io, "*.gcr.io"]
  args: [get-credentials]
  defaultCacheDuration: 1m

# Azure Container Registry. The program comes from kubernetes-sigs/cloud-provider-azure.
#
# Add an azure.json to the ConfigMap that names an identity with the role AcrPull. On a registry with repository
# permissions, the role is Container Registry Repository Reader.
#
# It is simpler to do without a provider. Use a service principal that has that role, and set
# registries.credentials.secrets to [acr]:
#   kubectl -n compatgate-system create secret docker-registry acr --docker-server=example.azurecr.io \
#     --docker-username="$CLIENT_ID" --docker-password="$CLIENT_SECRET"
- name: acr-credential-provider
  apiVersion: credentialprovider.kubelet.k8s.io/v1
  matchImages: ["*.azurecr.io"]
  args: [/etc/providers/azure.json]
  defaultCacheDuration: 10m
