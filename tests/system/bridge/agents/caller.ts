// A workflow of another team, which knows an agent only as a Nexus operation.
import * as nexus from 'nexus-rpc';
import { createNexusServiceClient } from '@temporalio/workflow';

const service = nexus.service('a2a', { shop: nexus.operation<{ item: string }, { item: string; quantity: number }>() });

export async function buy(endpoint: string, item: string): Promise<number> {
  const order = await createNexusServiceClient({ service, endpoint }).executeOperation('shop', { item });
  return order.quantity;
}
