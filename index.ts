// The Pulumi program. One program serves every environment: the stack's config says what to deploy.

import { declareStack } from "./components";

export = declareStack();
