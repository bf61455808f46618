/** The small job. */
export default function total({ id, items }) {
  let sum = 0;
  for (const { qty, price } of items) sum += qty * price;
  return { id, total: sum };
}
