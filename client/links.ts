// Shovels and federation upstreams, in every vhost that the user may see.

import type { Link } from "../model/move/bystanders";
import { type Management, unless } from "./management";

export async function readLinks(management: Management): Promise<Link[]> {
  const read = (component: string) =>
    management.get<Link[]>(["parameters", component]).catch(unless("not-found", "forbidden"));
  return (await Promise.all(["shovel", "federation-upstream"].map(read))).flatMap((links = []) => links);
}
