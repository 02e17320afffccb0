// SPDX-License-Identifier: GPL-2.0
// Templates, overloads, virtual functions and exceptions, which split a function in two.

namespace shapes {

struct Shape {
	virtual long area() const = 0;
	virtual ~Shape() {}
};

template <int Sides> struct Polygon : Shape {
	long side;
	explicit Polygon(long side) : side(side) {}
	long area() const override { return side * side * Sides / 4; }
};

__attribute__((noinline)) long measure(const Shape &shape)
{
	if (shape.area() < 0)
		throw 1;
	return shape.area();
}

__attribute__((noinline)) long measure(long side)
{
	return measure(Polygon<3>(side)) + measure(Polygon<4>(side));
}

}

int main(int argc, char **)
{
	return shapes::measure(argc);
}
