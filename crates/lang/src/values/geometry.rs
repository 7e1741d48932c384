//! The methods that combine a vector's components. Sums run from x to w.

use super::{IntoDevice, Number, Real, Scalar, Vector2, Vector3, Vector4, select};

macro_rules! geometry {
    ($($vector:ident: $($rest:ident)*;)*) => {$(
        impl $vector<bool> {
            /// Whether some component is true.
            #[track_caller]
            pub fn any(self) -> Scalar<bool> {
                self.x $(| self.$rest)*
            }

            /// Whether every component is true.
            #[track_caller]
            pub fn all(self) -> Scalar<bool> {
                self.x $(& self.$rest)*
            }
        }

        impl<T: Number> $vector<T> {
            /// The sum of the components.
            #[track_caller]
            pub fn element_sum(self) -> Scalar<T> {
                self.x $(+ self.$rest)*
            }

            /// The product of the components.
            #[track_caller]
            pub fn element_product(self) -> Scalar<T> {
                self.x $(* self.$rest)*
            }

            /// The least component.
            #[track_caller]
            pub fn min_element(self) -> Scalar<T> {
                self.x $(.min(self.$rest))*
            }

            /// The greatest component.
            #[track_caller]
            pub fn max_element(self) -> Scalar<T> {
                self.x $(.max(self.$rest))*
            }

            /// The dot product.
            #[track_caller]
            pub fn dot(self, other: impl IntoDevice<Self>) -> Scalar<T> {
                (self * other.into_device()).element_sum()
            }

            /// The square of the length.
            #[track_caller]
            pub fn length_squared(self) -> Scalar<T> {
                self.dot(self)
            }

            /// The square of the distance between two points.
            #[track_caller]
            pub fn distance_squared(self, other: impl IntoDevice<Self>) -> Scalar<T> {
                (self - other.into_device()).length_squared()
            }
        }

        impl<T: Real> $vector<T> {
            /// The length.
            #[track_caller]
            pub fn length(self) -> Scalar<T> {
                self.length_squared().sqrt()
            }

            /// The distance between two points.
            #[track_caller]
            pub fn distance(self, other: impl IntoDevice<Self>) -> Scalar<T> {
                self.distance_squared(other).sqrt()
            }

            /// The same direction with length 1. A zero vector gives NaN.
            #[track_caller]
            pub fn normalize(self) -> Self {
                self * self.length().recip()
            }

            /// The same direction with length 1, or zero if it has none.
            #[track_caller]
            pub fn normalize_or_zero(self) -> Self {
                let scale = self.length().recip();
                select(scale.is_finite() & scale.cmpgt(Scalar::<T>::ZERO), self * scale, Self::ZERO)
            }

            /// The vector if `reference` points against `incident`, and otherwise its opposite.
            #[track_caller]
            pub fn face_forward(self, incident: impl IntoDevice<Self>, reference: impl IntoDevice<Self>) -> Self {
                select(reference.into_device().dot(incident).cmplt(Scalar::<T>::ZERO), self, -self)
            }

            /// The direction after a bounce off a surface with this unit normal.
            #[track_caller]
            pub fn reflect(self, normal: impl IntoDevice<Self>) -> Self {
                let normal = normal.into_device();
                let along = self.dot(normal);
                self - normal * (along + along)
            }

            /// The direction of a unit vector after it crosses a surface with this unit normal, or zero if it is all
            /// reflected. `eta` is the index of refraction that it leaves over the one that it enters.
            #[track_caller]
            pub fn refract(self, normal: impl IntoDevice<Self>, eta: impl IntoDevice<Scalar<T>>) -> Self {
                let (normal, eta, one) = (normal.into_device(), eta.into_device(), Scalar::<T>::ONE);
                let cosine = normal.dot(self);
                let k = one - eta * eta * (one - cosine * cosine);
                select(k.cmpge(Scalar::<T>::ZERO), self * eta - normal * (eta * cosine + k.sqrt()), Self::ZERO)
            }
        }
    )*};
}

geometry!(Vector2: y; Vector3: y z; Vector4: y z w;);

impl<T: Number> Vector2<T> {
    /// The z of the cross product: positive if `other` is anticlockwise from it.
    #[track_caller]
    pub fn perp_dot(self, other: impl IntoDevice<Self>) -> Scalar<T> {
        let other = other.into_device();
        self.x * other.y - self.y * other.x
    }
}

impl<T: Number> Vector3<T> {
    /// The cross product.
    #[track_caller]
    pub fn cross(self, other: impl IntoDevice<Self>) -> Self {
        let other = other.into_device();
        self.yzx() * other.zxy() - self.zxy() * other.yzx()
    }
}
