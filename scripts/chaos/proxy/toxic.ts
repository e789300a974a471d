/** The toxics of Toxiproxy's API, with their attributes and defaults. */
import { z } from 'zod';

const amount = z.int().min(0).max(Number.MAX_SAFE_INTEGER).default(0);

function defineToxic<Type extends string, Shape extends Record<string, typeof amount>>(type: Type, shape: Shape) {
  return z.object({
    type: z.literal(type),
    name: z.string().optional(),
    stream: z.enum(['upstream', 'downstream']).default('downstream'),
    /** The probability that the toxic applies to a connection. */
    toxicity: z.number().min(0).max(1).default(1),
    attributes: z.preprocess((attributes) => attributes ?? {}, z.object(shape)),
  });
}

export const toxicSchema = z
  .discriminatedUnion('type', [
    defineToxic('latency', { latency: amount, jitter: amount }),
    defineToxic('bandwidth', { rate: amount }),
    defineToxic('slow_close', { delay: amount }),
    defineToxic('timeout', { timeout: amount }),
    defineToxic('reset_peer', { timeout: amount }),
    defineToxic('slicer', { average_size: amount, size_variation: amount, delay: amount }),
    defineToxic('limit_data', { bytes: amount }),
  ])
  .transform((toxic) => ({ ...toxic, name: toxic.name || `${toxic.type}_${toxic.stream}` }));

export type Toxic = z.output<typeof toxicSchema>;
export type Stream = Toxic['stream'];
