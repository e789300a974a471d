/** Clients whose next request cannot run yet. The request stays in the query buffer, and is dispatched again later. */
import { AdmissionResult } from './admission.ts';
import type { Client } from './client.ts';

export class PostponedClients {
  /** In arrival order. */
  private readonly clients = new Set<Client>();

  get size(): number {
    return this.clients.size;
  }

  /** Suspends `client` until `resumeAll`. Returns the result for the admission check to return. */
  add(client: Client): AdmissionResult {
    this.clients.add(client);
    client.suspend({ isOpenEnded: false, abort: () => this.clients.delete(client) });
    return AdmissionResult.Postpone;
  }

  /** Schedules a retry for every client, in arrival order. A retry may postpone the client again. */
  resumeAll(): void {
    for (const client of this.clients) client.resume();
    this.clients.clear();
  }
}
