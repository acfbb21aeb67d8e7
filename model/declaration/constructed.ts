// What a program constructs, as data for the commands. Stacks have it in their state, so the fields are permanent.

/** The diagnostics channel on which a component tells of itself, while a command reads the program. */
export const READING_CHANNEL = "rabbitmq-topology:constructed";

export interface Constructed {
  /** Such as "Topology". */
  className: string;
  name: string;
  /** With no application's password. */
  args: Record<string, unknown>;
  /** The name of its explicit provider. A `Broker` gives that of the one which it makes. */
  provider?: string;
  /** Where only a deployment would know the vhost: the first component that was given that output. */
  unknownVhostOf?: string;
}

export interface Announcement {
  /** As the program gave them. */
  args: unknown;
  name: string;
  constructed: Promise<Constructed>;
}

/** A resource of another package. An input that is not known is null. */
export interface Registered {
  type: string;
  name: string;
  provider?: string;
  inputs: Record<string, unknown>;
}

export interface ReadingRequest {
  organization: string;
  project: string;
  stack: string;
  /** The folder of Pulumi.yaml. */
  root: string;
  /** From the working folder. */
  main: string;
  config: Record<string, string>;
  secretKeys: string[];
  /** JSON, by the token of a function or the name of a stack. */
  answers: Record<string, string>;
}

export interface ReadingReply {
  constructed: Constructed[];
  registered: Registered[];
  /** The functions and the stacks that the program asked, and that gave it nothing. */
  unanswered: string[];
  failure?: string;
}

export const isBroker = ({ className }: Constructed): boolean => className === "Broker";

/** The components that declare objects. */
export const declaringIn = ({ constructed }: ReadingReply): Constructed[] =>
  constructed.filter((one) => !isBroker(one));
