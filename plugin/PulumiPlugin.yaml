# In a folder of its own, because beside Pulumi.yaml it breaks `pulumi install` and `pulumi package`.
runtime: nodejs
