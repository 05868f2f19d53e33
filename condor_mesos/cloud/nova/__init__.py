"""The provider of a cluster with no Heat, which makes and deletes marked servers, ports and volumes directly."""
