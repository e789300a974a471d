/** The connected clients of a node. Internal clients, which have no connection, are not registered. */
import assert from 'node:assert';
import type { Client } from './client.ts';

export class ClientRegistry implements Iterable<Client> {
  private readonly clientsById = new Map<number, Client>();

  get size(): number {
    return this.clientsById.size;
  }

  add(client: Client): void {
    assert(client.connection !== undefined, `client ${client.id} has no connection`);
    this.clientsById.set(client.id, client);
  }

  remove(client: Client): void {
    this.clientsById.delete(client.id);
  }

  find(id: number): Client | undefined {
    return this.clientsById.get(id);
  }

  /** Iterates in connection order. Clients may be removed during the iteration. */
  [Symbol.iterator](): MapIterator<Client> {
    return this.clientsById.values();
  }
}
