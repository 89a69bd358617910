#include <stdint.h>
typedef int64_t I;
void run(I n, const uint32_t *restrict table, const uint8_t *restrict x, uint32_t *restrict check) {
  uint32_t crc = 0xffffffff;
  for (I i = 0; i < n; i++)
    crc = table[(crc ^ x[i]) & 255] ^ (crc >> 8);
  check[0] = ~crc;
}
