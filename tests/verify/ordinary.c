/* Ordinary C, of the kinds that kernels call. It needs no header, and no library. */
typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned int u32;
typedef unsigned long long u64;
typedef long long i64;

/* Hashes */

static u32 rotate(u32 x, int n) { return x << n | x >> (32 - n); }

u32 fnv1a(const u8 *data, u32 length) {
  u32 hash = 2166136261u;
  for (u32 i = 0; i < length; i++) hash = (hash ^ data[i]) * 16777619u;
  return hash;
}

u32 crc32(const u8 *data, int length) {
  u32 crc = ~0u;
  while (length-- > 0) {
    crc ^= *data++;
    for (int bit = 0; bit < 8; bit++) crc = crc >> 1 ^ (0xEDB88320u & -(crc & 1));
  }
  return ~crc;
}

u32 adler32(const u8 *data, u16 length) {
  u32 low = 1, high = 0;
  for (u16 i = 0; i != length; i++) {
    low = (low + data[i]) % 65521;
    high = (high + low) % 65521;
  }
  return high << 16 | low;
}

u64 mix64(u64 state) {
  state = (state ^ state >> 30) * 0xBF58476D1CE4E5B9ull;
  state = (state ^ state >> 27) * 0x94D049BB133111EBull;
  return state ^ state >> 31;
}

void quarter_round(u32 *x) {
  x[0] += x[1], x[3] = rotate(x[3] ^ x[0], 16);
  x[2] += x[3], x[1] = rotate(x[1] ^ x[2], 12);
  x[0] += x[1], x[3] = rotate(x[3] ^ x[0], 8);
  x[2] += x[3], x[1] = rotate(x[1] ^ x[2], 7);
}

/* Sorting and searching */

static void swap(int *a, int *b) {
  int held = *a;
  *a = *b;
  *b = held;
}

void insertion_sort(int *items, int count) {
  for (int i = 1; i < count; i++)
    for (int j = i; j > 0 && items[j - 1] > items[j]; j--) swap(&items[j - 1], &items[j]);
}

void quick_sort(int *items, int count) {
  if (count < 2) return;
  int below = 0;
  for (int i = 1; i < count; i++)
    if (items[i] < items[0]) swap(&items[++below], &items[i]);
  swap(&items[0], &items[below]);
  quick_sort(items, below);
  quick_sort(items + below + 1, count - below - 1);
}

void sift_down(short *heap, u32 at, u32 count) {
  for (u32 child; (child = 2 * at + 1) < count; at = child) {
    child += child + 1 < count && heap[child + 1] > heap[child];
    if (heap[at] >= heap[child]) break;
    short held = heap[at];
    heap[at] = heap[child];
    heap[child] = held;
  }
}

int lower_bound(const i64 *items, int count, i64 key) {
  int first = 0;
  while (count > 0) {
    int half = count / 2;
    if (items[first + half] < key) first += half + 1, count -= half + 1;
    else count = half;
  }
  return first;
}

int median_of_five(int a, int b, int c, int d, int e) {
  int items[] = {a, b, c, d, e};
  insertion_sort(items, 5);
  return items[2];
}

int commonest_digit(const u8 *digits, u8 count) {
  int tally[10] = {0}, best = 0;
  while (count--) tally[digits[count] % 10]++;
  for (int i = 1; i < 10; i++) best = tally[i] > tally[best] ? i : best;
  return best;
}

/* Strings */

u32 length_of(const char *text) {
  const char *end = text;
  while (*end) end++;
  return end - text;
}

int compare(const char *a, const char *b) {
  while (*a && *a == *b) a++, b++;
  return (u8)*a - (u8)*b;
}

void reverse(char *text, int length) {
  for (int i = 0, j = length - 1; i < j; i++, j--) {
    char held = text[i];
    text[i] = text[j];
    text[j] = held;
  }
}

int to_decimal(char *out, int number) {
  char digits[12], *at = digits + 12;
  u32 size = number < 0 ? -(u32)number : number;
  do *--at = '0' + size % 10; while (size /= 10);
  if (number < 0) *--at = '-';
  int length = digits + 12 - at;
  __builtin_memcpy(out, at, length);
  return length;
}

void to_hex(char *out, u64 number) {
  for (int i = 15; i >= 0; i--, number >>= 4) out[i] = "0123456789abcdef"[number & 15];
}

int to_utf8(u8 *out, u32 code) {
  int more = (code > 0x7F) + (code > 0x7FF) + (code > 0xFFFF);
  static const u8 leads[] = {0, 0xC0, 0xE0, 0xF0};
  out[0] = leads[more] | code >> 6 * more;
  for (int i = 1; i <= more; i++) out[i] = 0x80 | (code >> 6 * (more - i) & 0x3F);
  return more + 1;
}

char unescape(char letter) {
  switch (letter) {
  case 'a': return 7;
  case 'b': return 8;
  case 'e': return 27;
  case 'f': return 12;
  case 'n': return 10;
  case '0': case '1': case '2': return letter - '0';
  default: return letter;
  }
}

/* Integers */

u64 gcd(u64 a, u64 b) { return b ? gcd(b, a % b) : a; }

u32 power_mod(u32 base, u8 exponent, u32 modulus) {
  u64 result = 1, square = base;
  for (; exponent; exponent >>= 1, square = square * square % modulus)
    if (exponent & 1) result = result * square % modulus;
  return result;
}

u32 integer_root(u32 x) {
  u32 root = 0;
  for (u32 bit = 1u << 15; bit; bit >>= 1)
    if ((root | bit) * (root | bit) <= x) root |= bit;
  return root;
}

u32 add_limbs(u64 *sum, const u64 *a, const u64 *b, int count) {
  unsigned __int128 carry = 0;
  for (int i = 0; i < count; i++, carry >>= 64) sum[i] = carry += (unsigned __int128)a[i] + b[i];
  return carry;
}

short mix_samples(short a, short b, signed char gain) {
  int sum = a + (b * gain >> 6);
  return sum > 32767 ? 32767 : sum < -32768 ? -32768 : sum;
}

int bit_summary(u64 x) {
  return x ? __builtin_popcountll(x) | __builtin_clzll(x) << 8 | __builtin_ctzll(x) << 16 : -1;
}

/* Floats */

float dot(const float *a, const float *b, int count) {
  float sum = 0;
  for (int i = 0; i < count; i++) sum += a[i] * b[i];
  return sum;
}

double compensated_sum(const double *items, int count) {
  double sum = 0, lost = 0;
  for (int i = 0; i < count; i++) {
    double term = items[i] - lost, next = sum + term;
    lost = next - sum - term;
    sum = next;
  }
  return sum;
}

float quick_inverse_root(float x) {
  union { float number; u32 bits; } guess = {x};
  guess.bits = 0x5F3759DF - (guess.bits >> 1);
  return guess.number * (1.5f - 0.5f * x * guess.number * guess.number);
}

double newton_root(double x) {
  double guess = x;
  for (int i = 0; i < 4; i++) guess = (guess + x / guess) / 2;
  return guess;
}

u8 quantize(float x, float scale) {
  float level = __builtin_floorf(x / scale + 0.5f);
  return level > 0 ? level < 255 ? (u8)level : 255 : 0;
}

int escape_time(float x, float y) {
  int steps = 0;
  for (float a = 0, b = 0, held; steps < 12 && a * a + b * b < 4; steps++)
    held = a * a - b * b + x, b = 2 * a * b + y, a = held;
  return steps;
}

/* Structs and calls */

struct vector { float x, y, z; };
struct node { struct node *next; short key; };
struct header { u32 kind : 3, urgent : 1, length : 12; int offset : 9; };
struct matrix { int cells[3][3]; };
struct ring { u8 head, count; u16 items[8]; };

struct vector cross(struct vector a, struct vector b) {
  return (struct vector){a.y * b.z - a.z * b.y, a.z * b.x - a.x * b.z, a.x * b.y - a.y * b.x};
}

float area(const struct vector *a, const struct vector *b) {
  struct vector normal = cross(*a, *b);
  return __builtin_sqrtf(normal.x * normal.x + normal.y * normal.y + normal.z * normal.z);
}

struct node *reversed(struct node *list) {
  struct node *done = 0;
  for (struct node *next; list; done = list, list = next) next = list->next, list->next = done;
  return done;
}

int shorten(struct header *header, int by) {
  header->length -= by;
  header->urgent = header->kind > 4;
  return header->offset;
}

struct matrix transposed(struct matrix given) {
  struct matrix result;
  for (int i = 0; i < 9; i++) result.cells[i % 3][i / 3] = given.cells[i / 3][i % 3];
  return result;
}

_Bool push(struct ring *ring, u16 item) {
  if (ring->count >= 8) return 0;
  ring->items[(ring->head + ring->count++) % 8] = item;
  return 1;
}

static u32 plus(u32 a, u32 b) { return a + b; }
static u32 times(u32 a, u32 b) { return a * b; }
static u32 (*const operators[])(u32, u32) = {plus, times};

u32 apply(u32 which, u32 a, u32 b) { return operators[which & 1](a, b); }

static i64 total(int count, ...) {
  __builtin_va_list rest;
  __builtin_va_start(rest, count);
  i64 sum = __builtin_va_arg(rest, i64);
  while (count--) sum ^= __builtin_va_arg(rest, int);
  __builtin_va_end(rest);
  return sum;
}

i64 total_of_three(i64 a, int b, char c) { return total(2, a, b, c); }

u32 next_ticket(u32 step) {
  static u32 last = 7;
  return last += step;
}
